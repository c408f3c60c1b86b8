package record

import (
	"errors"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
)

// A Block is consecutive records with the same columns, from at most one file. Like
// everything in a batch, it is valid only until the step that was given it returns. A step
// may change its copy of the struct, but never what that points to.
type Block struct {
	Schema  *Schema
	Columns []Column
	// Rows is the selection vector: the indexes into Columns, Objects and Input of the records
	// that are still selected, in ascending order. A filter only shortens it.
	Rows []uint32

	// Objects, unless nil, has a JSON object for each row. Its members are further fields of
	// the record, except those named in Dropped. A column hides a member of the same name.
	Objects []jsonscan.Node
	Dropped []string

	// Input is nil for records that do not come from one place in a file, such as sums.
	Input Input
	// Format is that of the input, which is the default for output.
	Format string
}

// A Stream is what the command's steps work on.
type Stream = flow.Stream[Block]

// Input tells where the rows of a block were read.
type Input interface {
	Origin(row uint32) flow.Origin
	// Raw returns the row as it was in the file, or "" if it has no such form.
	Raw(row uint32) string
}

// Origin returns where a row came from, if that is known.
func (b *Block) Origin(row uint32) flow.Origin {
	if b.Input == nil {
		return flow.Origin{}
	}
	return b.Input.Origin(row)
}

// Reject returns a row as a bad record. The result shares no memory with the block.
func (b *Block) Reject(row uint32, cause string) flow.Reject {
	reject := flow.Reject{Origin: b.Origin(row), Cause: errors.New(strings.Clone(cause))}
	if b.Input != nil {
		reject.Record, reject.Trail = []byte(b.Input.Raw(row)), TrailOf(b.Input, row)
	}
	if len(reject.Record) == 0 {
		// Text that is not UTF-8 needs no check here, because rejects may hold any bytes.
		var a Arena
		reject.Record = b.NewJSONWriter(&a, []uint32{row}).Append(nil, 0)
	}
	return reject
}

// Fail appends the rejects for an error that applies to all of a block's rows, such as a
// MissingField. If the rows come from a file, the whole file fails, unless they are
// rejects that are being sent again.
func (b *Block) Fail(rejects []flow.Reject, cause error) []flow.Reject {
	for _, row := range b.Rows {
		if origin := b.Origin(row); origin.File != nil && TrailOf(b.Input, row).Earlier == nil {
			return append(rejects, flow.Reject{Origin: origin, Cause: cause, WholeFile: true})
		}
		rejects = append(rejects, b.Reject(row, cause.Error()))
	}
	return rejects
}

// Index returns the index of the column with a name. Letter case is ignored, unless the
// block has JSON objects, whose names are case-sensitive.
func (b *Block) Index(name string) (int, bool) {
	if b.Objects != nil {
		return b.Schema.Exact(name)
	}
	return b.Schema.Index(name)
}

// Column finds a field: a column, _file, _line, _offset, a JSON member, or a
// dotted path into one of those. The error is a *MissingField.
func (b *Block) Column(name string) (Column, error) {
	dotted := strings.Contains(name, ".")
	if i, ok := b.Index(name); ok && (!dotted || b.Objects == nil) {
		return b.Columns[i], nil
	}
	if b.Input != nil {
		switch name {
		case "_file":
			if len(b.Rows) == 0 {
				return Constant{}, nil
			}
			return Constant{NewText(b.Origin(b.Rows[0]).File.Path, 0)}, nil
		case "_line", "_offset":
			return positionColumn{b.Input, name == "_offset"}, nil
		}
	}
	column := b.Field(name)
	if dotted {
		column = b.path(name)
	}
	if column != nil {
		return column, nil
	}
	if b.Objects != nil {
		return Constant{NewAbsent()}, nil
	}
	return nil, &MissingField{Name: name, Have: b.Schema.names}
}

// Repeat returns a block in which row i is a copy of row parents[i] of b. parents must be
// in ascending order.
func (b Block) Repeat(a *Arena, parents []uint32) Block {
	columns := a.Columns.Take(len(b.Columns))
	for i, column := range b.Columns {
		columns[i] = repeated{column, parents}
	}
	if b.Objects != nil {
		objects := a.Objects.Take(len(parents))
		for i, parent := range parents {
			objects[i] = b.Objects[parent]
		}
		b.Objects = objects
	}
	if b.Input != nil {
		b.Input = repeatedInput{b.Input, parents}
	}
	b.Columns, b.Rows = columns, a.Sequence(len(parents))
	return b
}

type repeatedInput struct {
	input   Input
	parents []uint32
}

func (r repeatedInput) Origin(row uint32) flow.Origin { return r.input.Origin(r.parents[row]) }
func (r repeatedInput) Raw(row uint32) string         { return r.input.Raw(r.parents[row]) }

// Names lists every field that the rows have: members in order of appearance,
// then the other columns. The names of members point into the batch.
func (b *Block) Names() []string {
	if b.Objects == nil {
		return b.Schema.names
	}
	var names []string
	seen := map[string]bool{}
	for _, name := range b.Dropped {
		_, restored := b.Schema.Exact(name)
		seen[name] = !restored
	}
	add := func(name string) {
		if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	previous := &jsonscan.Node{}
	for _, row := range b.Rows {
		object := &b.Objects[row]
		if object.HasNamesOf(previous) {
			continue
		}
		previous = object
		for i, member := range object.Members {
			if name := object.Name(member); i >= len(names) || names[i] != name {
				add(name)
			}
		}
	}
	for _, name := range b.Schema.names {
		add(name)
	}
	return names
}

// Field returns the column for one of Names, or nil if there is none. Unlike Column, it
// treats dotted names and names such as _file as ordinary names.
func (b *Block) Field(name string) Column {
	if i, ok := b.Index(name); ok {
		return b.Columns[i]
	}
	if b.Objects == nil || slices.Contains(b.Dropped, name) {
		return nil
	}
	return memberColumn{b.Objects, name}
}
