package expr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/streamer/streamer/internal/query/record"
)

// A compiler compiles the expressions in one source text.
type compiler struct {
	source string
	locale record.Locale
	// aggregates, if set, collects the calls of aggregate functions.
	aggregates *aggregates

	text   []rune // the expression that is being compiled
	offset int    // of text in source, in runes
	fields []*field
	uses   []int // the index in fields of each use of one
	// optional is set inside an operand of ??, where a missing field is null.
	optional bool
}

// plainCalls disables expr-lang's built-in functions, so that its parser treats them as
// ordinary calls.
var plainCalls = func() *conf.Config {
	config := &conf.Config{Functions: conf.FunctionsTable{}, MaxNodes: conf.DefaultMaxNodes}
	for _, name := range builtin.Names {
		config.Functions[name] = nil
	}
	return config
}()

// compile compiles the part of the source that starts at a byte offset.
func (c *compiler) compile(text string, offset int) (*Expr, error) {
	c.text, c.offset = []rune(text), len([]rune(c.source[:offset]))
	if strings.TrimSpace(text) == "" {
		return nil, c.errorAt(0, "an expression is missing")
	}
	tree, err := parser.ParseWithConfig(text, plainCalls)
	if syntax, ok := errors.AsType[*file.Error](err); ok {
		message := strings.Replace(syntax.Message, "token EOF", "end", 1)
		if strings.Contains(message, `"="`) || strings.Contains(message, "'='") {
			message = "use == to compare"
		} else if strings.Contains(strings.ReplaceAll(text, " ", ""), "count(*)") {
			message = "write count(), with nothing between the brackets"
		}
		return nil, c.errorAt(syntax.From, message)
	}
	if err != nil {
		return nil, err
	}
	return c.expression(tree.Node)
}

func (c *compiler) expression(tree ast.Node) (*Expr, error) {
	outer, uses, optional := c.fields, c.uses, c.optional
	defer func() { c.fields, c.uses, c.optional = outer, uses, optional }()
	c.fields, c.uses, c.optional = nil, nil, false
	root, err := c.node(tree)
	e := &Expr{root: root, fields: c.fields}
	e.locale = c.locale.For(e.Fields()...)
	return e, err
}

func (c *compiler) errorAt(position int, message string) error {
	before := string([]rune(c.source)[:min(c.offset+position, len([]rune(c.source)))])
	start := strings.LastIndexByte(before, '\n') + 1
	line, _, _ := strings.Cut(c.source[start:], "\n")
	return fmt.Errorf("%s\n  %s\n  %s^", message, strings.ReplaceAll(line, "\t", " "), strings.Repeat(" ", len([]rune(before[start:]))))
}

func (c *compiler) errorf(at ast.Node, format string, args ...any) error {
	return c.errorAt(at.Location().From, fmt.Sprintf(format, args...))
}
