package parquet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// RescuedColumn holds, as a JSON object by path, the values of a record that fit no other column.
const RescuedColumn = "_rescued"

// Drift says how records differ from the table that they were written to.
type Drift struct {
	// Outgrown says that a table with more columns or members would have held more of them.
	Outgrown bool
	// NeedsColumn says that some have values for RescuedColumn, if only those that they came with.
	NeedsColumn bool
	// Rescued counts the values that were moved there, and Paths has the first few of their
	// paths, without the positions in lists.
	Rescued int
	Paths   []string
	// Fractions has the places of inferred integers that got other numbers, for Table.WithFloats.
	Fractions map[string]bool
}

// shownPaths limits Drift.Paths.
const shownPaths = 8

// A pathStep is the name of a member, or the index of an element.
type pathStep struct {
	name  string
	index int
}

const noIndex = -1

// A rescue is one or more members of a row's RescuedColumn.
type rescue struct {
	row     uint32
	members string
	path    string // for Drift.Paths, or empty if an earlier pipeline rescued them
}

// pathText returns the current path, as in items[2].price or headers["a.b"].
func (a *Appender) pathText(positions bool) string {
	text := a.arena.Buffer()
	for i, step := range a.path {
		switch {
		case step.index != noIndex && !positions:
			text = append(text, "[]"...)
		case step.index != noIndex:
			text = append(strconv.AppendInt(append(text, '['), int64(step.index), 10), ']')
		case step.name == "" || strings.ContainsAny(step.name, ".["):
			text = append(jsonscan.AppendQuoted(append(text, '['), step.name), ']')
		case i > 0:
			text = append(append(text, '.'), step.name...)
		default:
			text = append(text, step.name...)
		}
	}
	return a.arena.Keep(text)
}

// reject makes the current row a bad record, because of the value at the current path.
func (a *Appender) reject(cause string) {
	if a.causes == nil {
		a.causes = map[uint32]string{}
	}
	if a.causes[a.row] == "" {
		a.causes[a.row] = fmt.Sprintf("field %q: %s", a.pathText(true), cause)
	}
}

// rescue keeps the value at the current path in RescuedColumn.
func (a *Appender) rescue(v record.Value) {
	path := a.pathText(true)
	member := a.arena.Keep(v.AppendJSON(append(jsonscan.AppendQuoted(a.arena.Buffer(), path), ':')))
	if !record.NewText(member, 0).ValidUTF8() {
		a.reject(record.ErrNotUTF8.Error())
	}
	a.rescues = append(a.rescues, rescue{a.row, member, a.pathText(false)})
}

// rescueNew handles a field or member that the table lacks.
func (a *Appender) rescueNew(v record.Value, addable bool) {
	a.Drift.Outgrown = a.Drift.Outgrown || addable && showsType(v)
	if a.RejectNew {
		a.reject(option.Text("the output has no such field, and --new-fields is fail"))
		return
	}
	a.rescue(v)
}

func (a *Appender) rescueField(field Extra, v record.Value) {
	if field.Name != RescuedColumn || !isObject(v) {
		a.rescueNew(v, field.Addable)
	} else if members := strings.TrimSpace(v.Text()[1 : len(v.Text())-1]); members != "" {
		a.rescues = append(a.rescues, rescue{row: a.row, members: members})
	}
}

// handleMisfit rescues or rejects a value that its slot cannot hold exactly. It may return a
// near one to store instead.
func (a *Appender) handleMisfit(s *slot, declared *types.Type, v record.Value) (near storedScalar, ok bool) {
	binds := s.Nested() && declared.Kind == s.Kind || !declared.Nested() && Declare(types.Type{}, *declared).Equal(s.Type)
	switch {
	case isText(s.Type):
		a.reject(record.ErrNotUTF8.Error())
	case s.Kind == types.Micros && v.Kind() == record.Time:
		// Spark cannot read a column of nanoseconds, so only the rescued copy has them.
		a.rescue(v)
		return s.encode(&a.arena, record.NewTime(v.Micros()))
	case !binds:
		if s.Kind == types.Int64 && v.IsNumber() && (v.Kind() == record.Float || v.Scale() > 0) {
			a.noteFraction(s)
		}
		a.rescue(v)
	case s.Kind == types.Double && v.IsNumber() && record.NewFloat(v.Float()).IsNumber():
		return s.encode(&a.arena, record.NewFloat(v.Float()))
	case declared.Kind == types.Number && v.IsNumber():
		a.reject(fmt.Sprintf("%s does not fit the type number, which is %s in Parquet: declare the field as float, or as decimal(p,s) with enough digits", v.Quoted(), s.Type))
	default:
		a.reject(fmt.Sprintf("%s does not fit its type, %s", v.Quoted(), *declared))
	}
	return storedScalar{}, false
}

func (a *Appender) noteFraction(s *slot) {
	if a.Drift.Fractions == nil {
		a.Drift.Fractions = map[string]bool{}
	}
	a.Drift.Fractions[placeOf(a.to.leaves[s.firstLeaf].path)] = true
}

// placeOf identifies a leaf in all tables that have it.
func placeOf(path []string) string { return strings.Join(path, "\x00") }

// WithFloats returns the table's types, with doubles in some places: see Drift.Fractions.
func (t Table) WithFloats(places map[string]bool) []types.Type {
	leaves := newFileSchema(t).leaves
	var widen func(types.Type) types.Type
	widen = func(t types.Type) types.Type {
		switch t.Kind {
		case types.Struct:
			t.Fields = slices.Clone(t.Fields)
			for i := range t.Fields {
				t.Fields[i].Type = widen(t.Fields[i].Type)
			}
		case types.Map:
			leaves = leaves[1:] // the key's
			fallthrough
		case types.List:
			t.Elem = new(widen(t.Element()))
		default:
			if places[placeOf(leaves[0].path)] {
				t = types.Of(types.Double)
			}
			leaves = leaves[1:]
		}
		return t
	}
	widened := make([]types.Type, len(t.Types))
	for i, column := range t.Types {
		widened[i] = widen(column)
	}
	return widened
}

// appendRescued writes the segment of RescuedColumn.
func (a *Appender) appendRescued(rows []uint32) {
	slices.SortStableFunc(a.rescues, func(x, y rescue) int { return cmp.Compare(x.row, y.row) })
	rest, objects, nulls := a.rescues, a.arena.Texts.Take(len(a.rescues))[:0], a.arena.Rows.Take(len(rows))[:0]
	for i, row := range rows {
		if len(rest) == 0 || rest[0].row != row {
			nulls = append(nulls, uint32(i))
			continue
		}
		object := a.arena.Buffer()
		for ; len(rest) > 0 && rest[0].row == row; rest = rest[1:] {
			object = append(append(object, ','), rest[0].members...)
		}
		object[0] = '{' // in place of the first comma
		objects = append(objects, a.arena.Keep(append(object, '}')))
	}
	a.appendLeaf(len(a.to.leaves)-1, scalars{texts: objects}, nulls, &places{})
}

func (a *Appender) countRescued() {
	d := &a.Drift
	for _, r := range a.rescues {
		d.NeedsColumn = true
		if r.path == "" {
			continue
		}
		d.Rescued++
		if len(d.Paths) < shownPaths && !slices.Contains(d.Paths, r.path) {
			d.Paths = append(d.Paths, strings.Clone(r.path))
		}
	}
}
