package table

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// keyedRows are what a merge compares of consecutive rows of a file.
type keyedRows struct {
	arena record.Arena
	first int64
	// keys are canonical texts or nulls. orders is nil without --order-by, and marks in a table's file.
	keys, orders, marks []record.Value
	locale              record.Locale
}

// appendOrder appends what sorts as the order of row i does. It appends nothing for a
// null, which is less than all else.
func (r *keyedRows) appendOrder(dst []byte, i int) []byte {
	if r.orders == nil {
		return dst
	}
	v := r.orders[i]
	if v.IsText() { // as in CSV without types, where 10 must still follow 9
		if sorted := r.locale.SortValue(&r.arena, record.NewCell(v.Text(), 0)); sorted.Kind() != record.Bad {
			v = sorted
		}
	}
	if v.IsNull() {
		return dst
	}
	return v.AppendOrderKey(dst, false)
}

// scanKeys visits the keys of a file, which is one of changes or one of the table's.
func (w *writer) scanKeys(ctx context.Context, at *Snapshot, file File, isChanges bool, visit func(*keyedRows) error) error {
	var columns []Column
	add := func(name string) {
		c := find(at.Columns, name) // without its type, which may lack members that the changes add
		columns = append(columns, Column{Name: cmp.Or(c.Name, name), ID: c.ID, Aliases: c.Aliases})
	}
	for _, name := range w.Key {
		add(name)
	}
	if w.OrderBy != "" {
		add(w.OrderBy)
	}
	if isChanges {
		add(changeField)
	}
	rows := &keyedRows{locale: w.Locale}
	return readFile(ctx, at, file, columns, func(block record.Block, first int64) error {
		a := &rows.arena
		a.Reset()
		values := make([][]record.Value, len(columns))
		for i, column := range block.Columns {
			values[i] = column.Gather(a, block.Rows)
		}
		parts := make([]*record.Vector, len(w.Key))
		for i := range parts {
			parts[i] = a.Boxed(withoutNullMembers(a, values[i]))
		}
		rows.first, rows.keys = first, a.Values.Take(len(block.Rows))
		for i, key := range keys.Join(a, parts, len(block.Rows)).Values(a) {
			rows.keys[i] = key
			if !key.IsNull() {
				rows.keys[i] = record.NewText(keys.Canonical(a, key), 0)
			}
		}
		if w.OrderBy != "" {
			rows.orders = values[len(w.Key)]
		}
		if isChanges {
			rows.marks = values[len(values)-1]
		}
		return visit(rows)
	})
}

// withoutNullMembers lets a struct stay the same key when its column gains a member.
func withoutNullMembers(a *record.Arena, values []record.Value) []record.Value {
	isNested := func(v record.Value) bool { return v.Kind() == record.JSON || v.Kind() == record.List }
	if !slices.ContainsFunc(values, isNested) {
		return values
	}
	values = slices.Clone(values)
	for i, v := range values {
		if isNested(v) {
			values[i] = record.NewJSON(string(appendWithoutNulls(a, nil, v)))
		}
	}
	return values
}

func appendWithoutNulls(a *record.Arena, dst []byte, v record.Value) []byte {
	if elements, isList := a.Elements(v); isList {
		dst = append(dst, '[')
		for i, element := range elements {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendWithoutNulls(a, dst, element)
		}
		return append(dst, ']')
	}
	if v.Kind() != record.JSON {
		return v.AppendJSON(dst)
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal([]byte(v.Text()), &members) // it was checked when it was read
	dst = append(dst, '{')
	start := len(dst)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		member := a.FromJSON(string(members[name]))
		if member.IsNull() {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = appendWithoutNulls(a, append(record.NewText(name, 0).AppendJSON(dst), ':'), member)
	}
	return append(dst, '}')
}
