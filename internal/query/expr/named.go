package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/expr-lang/expr/ast"

	"github.com/streamer/streamer/internal/query/record"
)

// A Named is one item of a list such as 'id, total = price * qty'.
type Named struct {
	Name string
	*Expr
	// Assigned says that the name was given with =.
	Assigned bool
}

// CompileList compiles a comma-separated list. An item without a name is named
// after its field, or else its text.
func CompileList(source string, locale record.Locale) ([]Named, error) {
	return (&compiler{source: source, locale: locale}).list()
}

// Names reads a comma-separated list of field names.
func Names(source string) ([]string, error) {
	list, err := CompileList(source, record.Locale{})
	names := make([]string, len(list))
	for i, item := range list {
		names[i] = item.Name
		if item.Assigned || item.root.field == "" {
			return nil, fmt.Errorf("%q is not the name of a field", item.Name)
		}
	}
	return names, err
}

var (
	keyword    = regexp.MustCompile(`(^| )(and|or|not|in|contains|matches|startsWith|endsWith) `)
	assignment = regexp.MustCompile(`^\s*(?:col\(\s*)?("[^"]+"|'[^']+'|[^\s=!<>"'()][^=!<>"'()]*?)(?:\s*\))?\s*=([^=]|$)`)
)

// isBareName reports whether a field name may be written without quotes in a list, as
// Order ID may: it is words with one space, dot or hyphen between each two.
func isBareName(name string) bool {
	inWord := false
	for _, r := range name {
		separates := inWord && strings.ContainsRune(" .-", r)
		inWord = unicode.IsLetter(r) || unicode.IsNumber(r) || strings.ContainsRune("_#@", r)
		if !inWord && !separates {
			return false
		}
	}
	return inWord
}

func (c *compiler) list() (list []Named, err error) {
	for _, item := range itemRanges(c.source) {
		text := c.source[item[0]:item[1]]
		named := Named{Name: strings.TrimSpace(text)}
		if match := assignment.FindStringSubmatchIndex(text); match != nil {
			named.Name, named.Assigned = strings.Trim(text[match[2]:match[3]], `"'`), true
			named.Expr, err = c.compile(text[match[4]:], item[0]+match[4])
		} else if isBareName(named.Name) && !keyword.MatchString(named.Name) {
			named.Expr = Field(named.Name, c.locale)
		} else {
			named, err = c.unnamedItem(text, item[0])
		}
		if err != nil {
			return nil, err
		}
		list = append(list, named)
	}
	return list, nil
}

// unnamedItem compiles a list item that has no NAME =. A text literal there is the name of a field.
func (c *compiler) unnamedItem(text string, offset int) (Named, error) {
	compiled, err := c.compile(text, offset)
	if err != nil {
		return Named{}, err
	}
	named := Named{Name: strings.TrimSpace(text), Expr: compiled}
	if constant := named.root.constant; constant != nil && constant.IsText() && constant.Text() != "" {
		named.Expr = Field(constant.Text(), c.locale)
	}
	if field := named.root.field; field != "" && !c.aggregates.isResult(field) {
		named.Name = field
	}
	return named, nil
}

// SplitList returns the items of a comma-separated list, as they are written.
func SplitList(source string) (items []string) {
	for _, item := range itemRanges(source) {
		items = append(items, source[item[0]:item[1]])
	}
	return items
}

// itemRanges returns the byte ranges between the commas that are outside quotes and brackets.
func itemRanges(source string) (items [][2]int) {
	var quote byte
	start, depth := 0, 0
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case quote != 0 && c == '\\' && quote != '`':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'' || c == '`':
			quote = c
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth--
		case c == ',' && depth == 0:
			items, start = append(items, [2]int{start, i}), i+1
		}
	}
	return append(items, [2]int{start, len(source)})
}

// Aggregates are the names of the aggregate functions.
var Aggregates = []string{
	"approx_count_distinct", "approx_percentile", "avg", "collect", "count", "count_distinct", "count_if",
	"first", "last", "max", "max_by", "min", "min_by", "percentile", "stddev", "sum", "variance",
}

// A Call is a use of an aggregate function.
type Call struct {
	Function  string
	Arguments []Argument
	// Result is the name of the field from which the surrounding expression reads the call's
	// result.
	Result string
}

// An Argument is an argument of a Call.
type Argument struct {
	*Expr
	// Source is the same for equal arguments.
	Source string
}

// aggregates collects the calls of aggregate functions during compilation.
type aggregates struct{ calls []Call }

// isResult reports whether a field holds the result of one of the calls.
func (a *aggregates) isResult(field string) bool {
	return a != nil && slices.ContainsFunc(a.calls, func(call Call) bool { return call.Result == field })
}

// CompileAggregates is CompileList for expressions that may call Aggregates. It returns the
// calls separately, and the expressions read their results as fields.
func CompileAggregates(source string, locale record.Locale) ([]Named, []Call, error) {
	c := &compiler{source: source, locale: locale, aggregates: new(aggregates)}
	list, err := c.list()
	return list, c.aggregates.calls, err
}

func (c *compiler) aggregate(name string, arguments []ast.Node) (node, error) {
	all := c.aggregates
	call := Call{Function: name, Result: fmt.Sprintf("#%d", len(all.calls))}
	c.aggregates = nil // aggregate calls cannot be nested
	defer func() { c.aggregates = all }()
	for _, tree := range arguments {
		argument, err := c.expression(tree)
		if err != nil {
			return node{}, err
		}
		call.Arguments = append(call.Arguments, Argument{argument, c.sourceOf(tree)})
	}
	all.calls = append(all.calls, call)
	return c.field(call.Result), nil
}

// sourceOf returns a text that identifies a tree. Printing it would give 1.0 as 1, so its
// fractions are added as they were written.
func (c *compiler) sourceOf(tree ast.Node) string {
	source := tree.String()
	ast.Find(tree, func(n ast.Node) bool {
		if _, fraction := n.(*ast.FloatNode); fraction {
			source += " " + string(c.text[n.Location().From:n.Location().To])
		}
		return false
	})
	return source
}
