package expr

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// node compiles a syntax tree.
func (c *compiler) node(tree ast.Node) (node, error) {
	before := len(c.uses)
	n, err := c.compileTree(tree)
	uses := c.uses[before:]
	if err == nil && n.field == "" && len(uses) > 0 && slices.Min(uses) == slices.Max(uses) {
		n.onDictionary(uses[0])
	}
	return n, err
}

// onDictionary makes a node that reads only one field run on the entries of that field's dictionary,
// rather than on the rows, if the entries are few or serve many blocks.
func (n *node) onDictionary(field int) {
	byRow, derivation := n.eval, new(record.Derivation)
	coded := func(s *scope, rows []uint32) (codes []uint32, results *record.Vector) {
		codes, dictionary := s.Codes(s.columns[field], rows)
		if dictionary == nil {
			return nil, nil
		}
		byEntry := func(a *record.Arena) *record.Vector {
			inner := &scope{Arena: a, Locale: s.Locale, block: s.block, columns: a.Columns.Take(len(s.columns))}
			entries := a.Sequence(dictionary.Len)
			inner.columns[field] = &record.Decoded{Rows: entries, Values: dictionary}
			return byRow(inner, entries)
		}
		results = dictionary.Derive(derivation, len(rows), byEntry)
		if results == nil && 2*dictionary.Len <= len(rows) {
			results = byEntry(s.Arena)
		}
		return codes, results
	}
	n.coded, n.eval = coded, func(s *scope, rows []uint32) *record.Vector {
		if codes, results := coded(s, rows); results != nil {
			return results.Pick(s.Arena, codes)
		}
		return byRow(s, rows)
	}
}

func (c *compiler) compileTree(tree ast.Node) (node, error) {
	switch n := tree.(type) {
	case *ast.NilNode:
		return constant(record.Value{}), nil
	case *ast.BoolNode:
		return constant(record.NewBool(n.Value)), nil
	case *ast.StringNode:
		return constant(record.NewText(n.Value, record.TraitsOf(n.Value))), nil
	case *ast.IntegerNode:
		return constant(record.NewInt(int64(n.Value))), nil
	case *ast.FloatNode:
		// Parse the source text rather than use the float, so that 0.1 is exact.
		written := strings.ReplaceAll(string(c.text[n.Location().From:n.Location().To]), "_", "")
		return constant(record.Locale{}.Number(record.NewText(written, 0))), nil
	case *ast.IdentifierNode:
		if n.Value == "null" {
			return constant(record.Value{}), nil
		}
		return c.field(n.Value), nil
	case *ast.ChainNode:
		return c.node(n.Node)
	case *ast.MemberNode:
		return c.member(n)
	case *ast.SliceNode:
		return c.apply(n, slice, n.Node, orNil(n.From), orNil(n.To))
	case *ast.ArrayNode:
		return c.apply(n, makeList, n.Nodes...)
	case *ast.UnaryNode:
		return c.apply(n, unaryOperators[n.Operator], n.Node)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		parts, err := c.nodes(n.Cond, n.Exp1, n.Exp2)
		if err != nil {
			return node{}, err
		}
		return conditional(parts[0], parts[1], parts[2]), nil
	case *ast.CallNode:
		if name, ok := n.Callee.(*ast.IdentifierNode); ok {
			return c.call(name, n.Arguments)
		}
		return node{}, c.errorf(n, "values have no methods: write name(value), not value.name()")
	case *ast.BuiltinNode:
		name := &ast.IdentifierNode{Value: n.Name}
		name.SetLocation(n.Location())
		return c.call(name, n.Arguments)
	}
	return node{}, c.errorf(tree, "this kind of expression is not supported")
}

func orNil(tree ast.Node) ast.Node {
	if tree == nil {
		return &ast.NilNode{}
	}
	return tree
}

func (c *compiler) nodes(trees ...ast.Node) ([]node, error) {
	nodes := make([]node, len(trees))
	for i, tree := range trees {
		var err error
		nodes[i], err = c.node(tree)
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func constant(value record.Value) node {
	return node{
		constant: &value, isText: value.IsText(),
		typeOf: func([]types.Type) types.Type { return typeOfLiteral(value) },
		eval:   func(s *scope, rows []uint32) *record.Vector { return s.Repeat(value, len(rows)) },
	}
}

func (c *compiler) field(name string) node {
	i := slices.IndexFunc(c.fields, func(f *field) bool { return f.name == name })
	if i < 0 {
		i, c.fields = len(c.fields), append(c.fields, &field{name: name})
	}
	c.fields[i].required, c.uses = c.fields[i].required || !c.optional, append(c.uses, i)
	return node{
		field:  name,
		typeOf: func(fields []types.Type) types.Type { return fields[i] },
		column: func(s *scope) record.Column { return s.columns[i] },
		eval:   func(s *scope, rows []uint32) *record.Vector { return s.Vector(s.columns[i], rows) },
	}
}

// dottedName returns a name such as user.id if tree is a chain of member accesses, and
// otherwise "".
func dottedName(tree ast.Node) string {
	switch n := tree.(type) {
	case *ast.IdentifierNode:
		return n.Value
	case *ast.MemberNode:
		if name, ok := n.Property.(*ast.StringNode); ok && !strings.Contains(name.Value, ".") {
			if parent := dottedName(n.Node); parent != "" {
				return parent + "." + name.Value
			}
		}
	}
	return ""
}

func (c *compiler) member(n *ast.MemberNode) (node, error) {
	if name := dottedName(n); name != "" {
		return c.field(strings.TrimPrefix(name, "$env.")), nil
	}
	return c.apply(n, index, n.Node, n.Property)
}

func (c *compiler) call(callee *ast.IdentifierNode, arguments []ast.Node) (node, error) {
	name := callee.Value
	if c.aggregates != nil && slices.Contains(Aggregates, name) && (len(arguments) <= 1 || functions[name].call == nil) {
		return c.aggregate(name, arguments)
	}
	if name == "col" {
		if len(arguments) == 1 {
			if column, ok := arguments[0].(*ast.StringNode); ok && column.Value != "" {
				return c.field(column.Value), nil
			}
		}
		return node{}, c.errorf(callee, `col takes a name in quotes, as in col("Order ID")`)
	}
	f, known := functions[name]
	if !known {
		if slices.Contains(Aggregates, name) {
			return node{}, c.errorf(callee, "%s belongs in --agg, and not inside another aggregate", name)
		}
		if advice, ok := otherSpellings[name]; ok {
			return node{}, c.errorf(callee, "there is no function %s: write %s", name, advice)
		}
		return node{}, c.errorf(callee, "there is no function %s; the nearest is %s", name, record.Nearest(name, functionNames()))
	}
	if n := len(arguments); n < len(f.params)-f.optional || n > len(f.params) && !f.variadic {
		return node{}, c.errorf(callee, "%s takes (%s)", name, f.signature())
	}
	return c.apply(callee, f, arguments...)
}

// apply compiles a function or operator on some expressions.
func (c *compiler) apply(at ast.Node, f function, trees ...ast.Node) (node, error) {
	arguments, err := c.nodes(trees...)
	if err != nil {
		return node{}, err
	}
	return c.applyTo(at, f, arguments)
}

// applyTo compiles a function call. It checks the constant arguments, and evaluates the
// call now if all arguments are constant.
func (c *compiler) applyTo(at ast.Node, f function, arguments []node) (node, error) {
	s, allConstant := &scope{Arena: new(record.Arena), Locale: c.locale, block: new(record.Block)}, len(arguments) > 0 || f.variadic
	for i, argument := range arguments {
		if argument.constant == nil {
			allConstant = false
		} else if value := f.param(i).convert(s, *argument.constant); value.Kind() == record.Bad {
			return node{}, c.errorf(at, "%s", value.Text())
		}
	}
	if f.prepare != nil {
		if err := f.prepare(&f, arguments); err != nil {
			return node{}, c.errorf(at, "%v", err)
		}
	}
	result := node{eval: f.vectorize(arguments), elements: f.elements, isText: f.givesText, typeOf: f.typeOfCall(arguments)}
	if !allConstant {
		return result, nil
	}
	value := result.eval(s, []uint32{0}).At(0)
	if value.Kind() == record.Bad {
		return node{}, c.errorf(at, "%s", value.Text())
	}
	folded := constant(value)
	folded.typeOf = result.typeOf
	return folded, nil
}

func (c *compiler) binary(n *ast.BinaryNode) (node, error) {
	if span, ok := n.Right.(*ast.BinaryNode); ok && n.Operator == "in" && span.Operator == ".." {
		parts, err := c.nodes(n.Left, span.Left, span.Right)
		if err != nil {
			return node{}, err
		}
		return shortCircuit(c.comparison(greater|equal, parts[0], parts[1]), c.comparison(less|equal, parts[0], parts[2]), true), nil
	}
	outer := c.optional
	c.optional = outer || n.Operator == "??"
	sides, err := c.nodes(n.Left, n.Right)
	c.optional = outer
	if err != nil {
		return node{}, err
	}
	left, right := sides[0], sides[1]
	switch n.Operator {
	case "and", "&&":
		return shortCircuit(left, right, true), nil
	case "or", "||":
		return shortCircuit(left, right, false), nil
	case "in":
		return c.applyTo(n, isIn(c.locale), sides)
	case "??":
		return coalesce(left, right), nil
	case "+":
		if left.isText || right.isText {
			return c.applyTo(n, concat, sides)
		}
	}
	if holds, ok := comparisons[n.Operator]; ok {
		return c.comparison(holds, left, right), nil
	}
	if f, ok := binaryOperators[n.Operator]; ok {
		return c.applyTo(n, f, sides)
	}
	return node{}, c.errorf(n, "the operator %s is not supported here", n.Operator)
}
