package steps

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// A join stores a record as the number of its layout, the text of its JSON object if the layout
// has Objects, the JSON text of each of its Members, and the value of each of its Columns.

// A FieldSet is the fields of a record that something reads.
type FieldSet struct {
	All   bool
	Paths []string `json:",omitempty"`
}

// Has reports whether a column holds any of the fields.
func (f FieldSet) Has(column string) bool { return f.All || record.ReferredBy(f.Paths...)(column) }

// lacks returns a field of other that f does not cover, or "".
func (f FieldSet) lacks(other FieldSet) string {
	if f.All {
		return ""
	}
	if other.All {
		return "every field"
	}
	for _, path := range other.Paths {
		if !slices.ContainsFunc(f.Paths, func(kept string) bool { return record.Refers(path, kept) }) {
			return path
		}
	}
	return ""
}

// A layout is what the stored records of one kind of block have in common.
type layout struct {
	Format  string
	Columns []layoutColumn
	// JSON says that the records are JSON, and Objects that their objects are stored.
	JSON, Objects bool     `json:",omitempty"`
	Dropped       []string `json:",omitempty"`
	// Members are stored in place of Objects if only some fields are read.
	Members []string `json:",omitempty"`

	schema *record.Schema // the Members, and then the Columns
}

type layoutColumn struct {
	Name     string
	Type     types.Type
	Inferred bool `json:",omitempty"`
}

func (l *layout) equal(m *layout) bool {
	return l.Format == m.Format && l.JSON == m.JSON && l.Objects == m.Objects &&
		slices.Equal(l.Dropped, m.Dropped) && slices.Equal(l.Members, m.Members) &&
		slices.EqualFunc(l.Columns, m.Columns, func(a, b layoutColumn) bool {
			return a.Name == b.Name && a.Inferred == b.Inferred && a.Type.Equal(b.Type)
		})
}

func (l *layout) makeSchema() {
	names := slices.Clone(l.Members)
	for i := range l.Columns {
		l.Columns[i].Name = strings.Clone(l.Columns[i].Name)
		names = append(names, l.Columns[i].Name)
	}
	l.schema = record.NewSchema(names...)
}

// A recordCodec stores the records of one side of a join, and turns them into blocks again.
// It may be used by many workers at once.
type recordCodec struct {
	fields FieldSet
	key    string // in the stage's table
	saved  int    // the number of layouts that are saved

	mu      sync.Mutex
	layouts atomic.Pointer[[]*layout]
}

// savedCodec is what a recordCodec saves.
type savedCodec struct {
	Fields  FieldSet
	Layouts []*layout
}

func newRecordCodec(side state.Side, fields FieldSet) *recordCodec {
	c := &recordCodec{fields: fields, key: fmt.Sprint("layouts ", side)}
	c.layouts.Store(new([]*layout))
	return c
}

// read returns what the codec has saved, or nil.
func (c *recordCodec) read(ctx context.Context, stage *flow.Stage) (*savedCodec, error) {
	encoded, err := stage.Get(ctx, c.key)
	if encoded == nil {
		return nil, err
	}
	saved := new(savedCodec)
	if json.Unmarshal(encoded, saved) != nil {
		return nil, checkpoint.ErrDamaged
	}
	return saved, nil
}

func (c *recordCodec) restore(saved *savedCodec) {
	for _, l := range saved.Layouts {
		l.makeSchema()
	}
	c.layouts.Store(&saved.Layouts)
}

// save is called at each barrier.
func (c *recordCodec) save(stage *flow.Stage) {
	if layouts := *c.layouts.Load(); len(layouts) > c.saved {
		encoded, _ := json.Marshal(savedCodec{c.fields, layouts}) // these types cannot fail
		stage.Put(c.key, encoded)
		c.saved = len(layouts)
	}
}

// layoutOf returns a block's layout with its number, and the columns to store.
func (c *recordCodec) layoutOf(block *record.Block) (l *layout, number int, columns []record.Column) {
	l = &layout{Format: block.Format, JSON: block.Objects != nil}
	for i, name := range block.Schema.Names() {
		if c.fields.Has(name) {
			typed := record.AsTyped(block.Columns[i])
			l.Columns, columns = append(l.Columns, layoutColumn{name, typed.Type, typed.Inferred}), append(columns, block.Columns[i])
		}
	}
	if l.JSON && c.fields.All {
		l.Objects, l.Dropped = true, slices.Clone(block.Dropped)
	} else if l.JSON {
		l.Members = slices.DeleteFunc(membersOn(c.fields.Paths), func(name string) bool {
			_, isColumn := block.Index(name)
			return isColumn || slices.Contains(block.Dropped, name)
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	layouts := *c.layouts.Load()
	if number = slices.IndexFunc(layouts, l.equal); number >= 0 {
		return l, number, columns
	}
	l.makeSchema()
	c.layouts.Store(new(append(slices.Clip(layouts), l)))
	return l, len(layouts), columns
}

// membersOn returns the names of the members from which the paths may start.
func membersOn(paths []string) (names []string) {
	for _, path := range paths {
		for end := range len(path) + 1 {
			if (end == len(path) || path[end] == '.') && !slices.Contains(names, path[:end]) {
				names = append(names, path[:end])
			}
		}
	}
	return names
}

// encode sets the Data of the entries to the block's rows.
func (c *recordCodec) encode(w *workspace, block *record.Block, entries []state.Entry) {
	if len(entries) == 0 {
		return
	}
	l, number, columns := c.layoutOf(block)
	values := w.vectors(columns, block.Rows)
	// members has the index of each stored member in objects that are like the one before.
	before, members := new(jsonscan.Node), make([]int, len(l.Members))
	for i, row := range block.Rows {
		data := binary.AppendUvarint(w.Buffer(), uint64(number))
		if l.Objects {
			data = varint.AppendSized(data, block.Objects[row].Text)
		}
		if len(members) > 0 && !block.Objects[row].HasNamesOf(before) {
			before = &block.Objects[row]
			for k, name := range l.Members {
				members[k] = before.Index(name)
			}
		}
		for _, k := range members {
			text := ""
			if object := &block.Objects[row]; k >= 0 {
				text = object.Value(object.Members[k])
			}
			data = unchecked.Append(binary.AppendUvarint(data, uint64(len(text))), text)
		}
		for _, column := range values {
			data = column.AppendStored(data, i)
		}
		entries[i].Data = w.Keep(data)
	}
}
