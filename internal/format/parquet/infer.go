package parquet

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

const (
	// numberScale is the scale of a column of the type number.
	numberScale = 9
	// enoughIntegers is how many whole numbers are taken as proof that a field has no others.
	enoughIntegers = 1000

	// Without these limits, objects that use data as member names would grow a type without end.
	maxMembers = 256  // of one struct
	maxParts   = 2048 // of one column's type, at all depths
	// fewMembers is how many names objects may have that are hardly ever repeated.
	fewMembers = 32
)

var namesAnID = regexp.MustCompile(`(^|[\W_])(?i:ids?)$|[a-z\d]I[dD]s?$`)

// An Inference chooses types from a sample of values.
type Inference struct {
	// Complete says that no other values follow.
	Complete bool
	// Final says that the type cannot grow later, so a part with only nulls must become text.
	// Otherwise it stays unknown.
	Final bool
	// Closed keeps a struct that is already known from gaining members.
	Closed bool
	// Key says that the values identify records, so that whole numbers are taken for integers.
	Key bool
}

// Extend returns the type for the values of a named field. It keeps what is known, and adds
// the parts that are not.
func (in Inference) Extend(name string, known types.Type, values []record.Value) types.Type {
	walk := inferrer{Inference: in, room: maxParts - countParts(known)}
	return walk.extend(name, known, slices.DeleteFunc(slices.Clone(values), record.Value.IsEmpty), 0)
}

type inferrer struct {
	Inference
	arena record.Arena
	room  int // how many more members the type may gain
}

// extend is Extend for values without nulls.
func (in *inferrer) extend(name string, known types.Type, values []record.Value, depth int) types.Type {
	switch {
	case known.Kind == types.List, !known.Known() && depth < types.MaxDepth && all(values, record.Value.IsList):
		var elements []record.Value
		for _, v := range values {
			more, _ := in.arena.Elements(v)
			elements = append(elements, more...)
		}
		return types.ListOf(in.extend(name, known.Element(), slices.DeleteFunc(elements, record.Value.IsEmpty), depth+1))
	case known.Nested(), !known.Known() && depth < types.MaxDepth && all(values, isObject):
		return in.extendObjects(name, known, values, depth)
	case known.Known(), len(values) == 0 && !in.Final:
		return known
	}
	return in.scalar(name, values)
}

func (in *inferrer) extendObjects(name string, known types.Type, objects []record.Value, depth int) types.Type {
	m := in.membersOf(objects)
	if !known.Known() && len(m.names) == 0 && !in.Final {
		return known
	}
	if known.Kind == types.Map || !known.Known() && m.suitMap(len(objects)) {
		var values []record.Value
		for _, key := range m.names {
			values = append(values, m.values[key]...)
		}
		return types.KeyedMapOf(known.KeyType(), in.extend(name, known.Element(), values, depth+1))
	}
	fields := slices.Clone(known.Fields)
	for i, f := range fields {
		fields[i].Type = in.extend(f.Name, f.Type, m.values[f.Name], depth+1)
	}
	if in.Closed && known.Known() {
		return types.StructOf(fields...)
	}
	for _, member := range m.names {
		if in.room > 0 && admits(fields, member) && (in.Final || len(m.values[member]) > 0) {
			in.room--
			fields = append(fields, types.Field{Name: strings.Clone(member), Type: in.extend(member, types.Type{}, m.values[member], depth+1)})
		}
	}
	return types.StructOf(fields...)
}

// members are those of many objects.
type members struct {
	names  []string // in order of appearance
	values map[string][]record.Value
	count  int
}

func (in *inferrer) membersOf(objects []record.Value) members {
	m := members{values: map[string][]record.Value{}}
	for _, v := range objects {
		if !isObject(v) {
			continue
		}
		object := in.arena.Node(v)
		for _, member := range object.Members {
			name := object.Name(member)
			values, seen := m.values[name]
			if !seen {
				m.names = append(m.names, name)
			}
			if value := in.arena.FromJSON(object.Value(member)); !value.IsNull() {
				values = append(values, value)
			}
			m.values[name] = values
			m.count++
		}
	}
	return m
}

// suitMap reports whether the names are data, or there are none to make a struct of.
func (m members) suitMap(objects int) bool {
	n := len(m.names)
	return n == 0 || n > maxMembers || n > fewMembers && objects > 2 && m.count < 2*n
}

// admits reports whether a struct may gain an inferred member.
func admits(fields []types.Field, name string) bool {
	return len(fields) < maxMembers && isFree(fields, name)
}

// isFree reports whether a name is unlike those of fields. Most readers ignore letter case,
// and some refuse an empty name.
func isFree(fields []types.Field, name string) bool {
	return name != "" && !slices.ContainsFunc(fields, func(f types.Field) bool { return strings.EqualFold(f.Name, name) })
}

func countParts(t types.Type) (n int) {
	if t.Elem != nil {
		return countParts(*t.Elem)
	}
	for _, f := range t.Fields {
		n += 1 + countParts(f.Type)
	}
	return n
}

func isObject(v record.Value) bool { return v.Kind() == record.JSON && v.Text()[0] == '{' }

// all reports whether there are values, and each passes a test.
func all(values []record.Value, test func(record.Value) bool) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, func(v record.Value) bool { return !test(v) })
}

func (in *inferrer) scalar(name string, values []record.Value) types.Type {
	switch {
	case slices.ContainsFunc(values, func(v record.Value) bool { return v.Kind() == record.JSON || v.Kind() == record.List }):
		return types.Of(types.JSON)
	case all(values, func(v record.Value) bool { return v.Kind() == record.Bool }):
		return types.Of(types.Bool)
	case all(values, record.Value.IsDate):
		return types.Of(types.Date)
	case all(values, func(v record.Value) bool { return v.Kind() == record.Time }):
		return types.Type{Kind: types.Micros, Zoneless: all(values, record.Value.IsWallClock)}
	case all(values, record.Value.IsNumber):
		for _, candidate := range in.numberTypes(name, values) {
			encode := encoderFor(candidate)
			if all(values, func(v record.Value) bool { _, fits := encode(&in.arena, v); return fits }) {
				return candidate
			}
		}
	}
	return types.Of(types.String)
}

// numberTypes returns the types to try for numbers, best first.
func (in *inferrer) numberTypes(name string, values []record.Value) []types.Type {
	decimal := func(scale int) types.Type { return types.DecimalOf(types.MaxPrecision, min(scale, types.MaxPrecision)) }
	least, most, large := math.MaxInt, 0, false
	for _, v := range values {
		if v.Kind() == record.Float {
			return []types.Type{types.Of(types.Double), decimal(narrowDecimal)}
		}
		least, most, large = min(least, v.Scale()), max(most, v.Scale()), large || math.Abs(v.Float()) >= 1<<53
	}
	switch {
	case most == 0 && (in.Complete || in.Key || large || len(values) >= enoughIntegers || namesAnID.MatchString(name)):
		return []types.Type{types.Of(types.Int64), decimal(0)}
	case in.Complete && (least == most || most <= numberScale): // more places are floats that were written as text
		return []types.Type{decimal(most)}
	}
	return []types.Type{types.Of(types.Double), decimal(max(most, narrowDecimal)), decimal(most)}
}

// Declare returns known with the parts of a declared type that it lacks, as they are stored.
func Declare(known, declared types.Type) types.Type { return declare(known, declared, 0) }

func declare(known, declared types.Type, depth int) types.Type {
	switch {
	case known.Known() && (known.Kind != declared.Kind || !known.Nested()):
		return known
	case declared.Kind == types.Number:
		return types.DecimalOf(types.MaxPrecision, numberScale)
	case !declared.Nested():
		return declared
	case depth >= types.MaxDepth:
		return types.Of(types.JSON)
	case declared.Kind == types.List:
		return types.ListOf(declare(known.Element(), declared.Element(), depth+1))
	case declared.Kind == types.Map:
		key := known.KeyType()
		if !known.Known() {
			key = Declare(types.Type{}, declared.KeyType())
		}
		return types.KeyedMapOf(key, declare(known.Element(), declared.Element(), depth+1))
	}
	fields := slices.Clone(known.Fields)
	for i, f := range fields {
		fields[i].Type = declare(f.Type, declared.Member(f.Name), depth+1)
	}
	for _, f := range declared.Fields {
		if isFree(fields, f.Name) {
			fields = append(fields, types.Field{Name: f.Name, Type: declare(types.Type{}, f.Type, depth+1)})
		}
	}
	return types.StructOf(fields...)
}

// Writable returns t without the parts that are unknown. If none is left, it is unknown too.
func Writable(t types.Type) types.Type {
	switch t.Kind {
	case types.List, types.Map:
		elem := Writable(t.Element())
		if !elem.Known() {
			return types.Type{}
		}
		t.Elem = &elem
	case types.Struct:
		var fields []types.Field
		for _, f := range t.Fields {
			if member := Writable(f.Type); member.Known() {
				fields = append(fields, types.Field{Name: f.Name, Type: member})
			}
		}
		if fields == nil {
			return types.Type{}
		}
		t.Fields = fields
	}
	return t
}

// showsType reports whether a type can be inferred from v, as it cannot from [] or {"a":null}.
func showsType(v record.Value) bool {
	if !v.IsList() && !isObject(v) {
		return true
	}
	return v.Text() != "[]" && v.Text() != "{}" && Writable(Inference{}.Extend("", types.Type{}, []record.Value{v})).Known()
}
