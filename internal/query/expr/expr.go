// Package expr compiles expressions such as price * qty > 100. It parses them with
// expr-lang, and turns the syntax tree into functions that each loop over the rows of a
// block.
package expr

import (
	"slices"
	"sync/atomic"

	"github.com/streamer/streamer/internal/query/record"
)

// An Expr is a compiled expression. It may be used by many workers at once.
type Expr struct {
	root   node
	fields []*field
	locale record.Locale
}

// A field is a record field that an expression reads.
type field struct {
	name string
	// required is set if the field is used outside ??, so that a file must have it.
	required bool
	// evaluated is set once the expression has run on a record, and seen once a record has had
	// the field. NeverSeen compares them.
	seen, evaluated atomic.Bool
}

// An evalFunc computes a value for each of rows. The caller must not change the result.
type evalFunc func(s *scope, rows []uint32) *record.Vector

// A node is a compiled subexpression, and what the compiler knows about it.
type node struct {
	eval evalFunc
	// typeOf takes the types of Expr.fields.
	typeOf typeRule
	terms  leadingTerms
	// elements, if set, is a faster eval for a node that gives lists. It returns all their
	// elements in one vector, and the length of each list.
	elements func(s *scope, rows []uint32) (flat *record.Vector, lengths []uint32)
	// coded, if set, is an eval that gives each row's index among the distinct results, or nil.
	coded    func(s *scope, rows []uint32) (codes []uint32, results *record.Vector)
	constant *record.Value // set if the value is known at compile time
	isText   bool          // a text literal or the result of a text function
	isBool   bool          // the result is a Bool vector whose misfits are Bad, and the caller may change it
	// field and column are set if the node is just the name of a field.
	field  string
	column func(*scope) record.Column
}

// A scope is what an expression needs while it is evaluated on one block.
type scope struct {
	*record.Arena
	record.Locale
	block   *record.Block
	columns []record.Column // by index in Expr.fields
}

// Compile compiles one expression. An error quotes the source, with a caret under the
// mistake.
func Compile(source string, locale record.Locale) (*Expr, error) {
	return (&compiler{source: source, locale: locale}).compile(source, 0)
}

// Field returns an expression that just reads a field.
func Field(name string, locale record.Locale) *Expr {
	c := &compiler{locale: locale}
	root := c.field(name)
	return &Expr{root: root, fields: c.fields, locale: locale.For(name)}
}

// Constant returns the expression's value, if that is the same for all records.
func (e *Expr) Constant() (record.Value, bool) {
	if e.root.constant == nil {
		return record.Value{}, false
	}
	return *e.root.constant, true
}

// Locale returns how the expression reads numbers and times.
func (e *Expr) Locale() record.Locale { return e.locale }

// bind finds the expression's fields among a block's columns.
func (e *Expr) bind(a *record.Arena, block *record.Block) (*scope, error) {
	s := &scope{Arena: a, Locale: e.locale, block: block, columns: a.Columns.Take(len(e.fields))}
	for i, f := range e.fields {
		column, err := block.Column(f.name)
		if err != nil {
			if f.required {
				return nil, err
			}
			column = record.Constant{Value: record.NewAbsent()}
		}
		s.columns[i] = column
		if !f.seen.Load() && len(block.Rows) > 0 {
			f.evaluated.Store(true)
			present := func(v record.Value) bool { return v.Kind() != record.Absent }
			if slices.ContainsFunc(column.Gather(a, block.Rows), present) {
				f.seen.Store(true)
			}
		}
	}
	return s, nil
}

// NeverSeen returns the fields that none of the records so far has had.
func (e *Expr) NeverSeen() (names []string) {
	for _, f := range e.fields {
		if f.evaluated.Load() && !f.seen.Load() {
			names = append(names, f.name)
		}
	}
	return names
}

// Fields returns the names of the fields that the expression reads.
func (e *Expr) Fields() (names []string) {
	for _, f := range e.fields {
		names = append(names, f.name)
	}
	return names
}

// Vector returns the value for each of a block's rows, which is Bad where the expression
// fails. The error is a *record.MissingField.
func (e *Expr) Vector(a *record.Arena, block *record.Block) (*record.Vector, error) {
	s, err := e.bind(a, block)
	if err != nil {
		return nil, err
	}
	return e.root.eval(s, block.Rows), nil
}

// Eval is Vector with the values boxed. The caller must not change the slice.
func (e *Expr) Eval(a *record.Arena, block *record.Block) ([]record.Value, error) {
	vector, err := e.Vector(a, block)
	if err != nil {
		return nil, err
	}
	return vector.Values(a), nil
}

// Lazy returns a column whose decoding can wait until its values are needed, since none is Bad: the
// block's own if the expression is just a field, or one with a dictionary. Otherwise it returns nil.
func (e *Expr) Lazy(a *record.Arena, block *record.Block) (record.Column, error) {
	if e.root.field == "" && e.root.coded == nil {
		return nil, nil
	}
	s, err := e.bind(a, block)
	if err != nil {
		return nil, err
	}
	if e.root.field != "" {
		return s.columns[0], nil
	}
	codes, results := e.root.coded(s, block.Rows)
	if results == nil || results.AnyMisfit(func(v record.Value) bool { return !v.IsEmpty() }) {
		return nil, nil
	}
	t := e.TypeIn(block)
	if t.Kind == untyped { // only the values that rows have may decide the type
		return nil, nil
	}
	if !results.IsShared() {
		results = new(*results) // for an address of its own, which the arena will not give to another dictionary
	}
	return Bind(&record.Coded{Rows: block.Rows, Indexes: codes, Dictionary: results}, results, t), nil
}

// Elements evaluates an expression that gives lists. It returns all their elements in one
// vector, and the number of elements of each row. A null has none. A row that fails or is
// not a list has one Bad element.
func (e *Expr) Elements(a *record.Arena, block *record.Block) (flat *record.Vector, lengths []uint32, err error) {
	s, err := e.bind(a, block)
	if err != nil {
		return nil, nil, err
	}
	if e.root.elements != nil {
		flat, lengths = e.root.elements(s, block.Rows)
		return flat, lengths, nil
	}
	lists := a.Values.Take(len(block.Rows))
	copy(lists, e.root.eval(s, block.Rows).Values(a))
	for i, value := range lists {
		if !value.IsEmpty() && !value.IsList() {
			lists[i] = record.NewList([]record.Value{s.list(value)})
		}
	}
	flat, lengths = a.Flatten(lists)
	return flat, lengths, nil
}
