package record

import (
	"errors"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
)

// A Block is consecutive records with the same columns, from at most one file.
// Like all else in a batch it lives until the step that was given it returns.
// Steps change a copy of the struct, and never what it points to.
type Block struct {
	Schema  *Schema
	Columns []Column
	// Rows are the records, in ascending order, as indexes that Columns, Objects
	// and Input understand. A filter only shortens the list.
	Rows []uint32

	// Objects, unless nil, gives each row the members of a JSON object as further
	// fields, apart from those that are Dropped. A column replaces a member of
	// the same name.
	Objects []jsonscan.Node
	Dropped []string

	// Input is nil for records that no longer stem from one place, such as sums.
	Input Input
	// Format is that of the input, which is the default for output.
	Format string
}

// A Stream is what the command's steps work on.
type Stream = flow.Stream[Block]

// Input ties rows to where they were read.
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

// Reject returns a row as a bad record. The result owns its memory.
func (b *Block) Reject(row uint32, cause string) flow.Reject {
	reject := flow.Reject{Origin: b.Origin(row), Cause: errors.New(strings.Clone(cause))}
	if b.Input != nil {
		reject.Record = []byte(b.Input.Raw(row))
	}
	if len(reject.Record) == 0 {
		// Values that are not UTF-8 are kept too: the rejects are binary-safe.
		var a Arena
		reject.Record = b.Objectify(&a, []uint32{row}).Append(nil, 0)
	}
	return reject
}

// Fail appends the rejects for an error that concerns all of a block's rows,
// such as a MissingField. If they stem from a file, the whole file fails.
func (b *Block) Fail(rejects []flow.Reject, cause error) []flow.Reject {
	for _, row := range b.Rows {
		if origin := b.Origin(row); origin.File != nil {
			return append(rejects, flow.Reject{Origin: origin, Cause: cause, WholeFile: true})
		}
		rejects = append(rejects, b.Reject(row, cause.Error()))
	}
	return rejects
}

// Index returns the column that a name means. Beside JSON members, whose names
// are exact, it must match exactly.
func (b *Block) Index(name string) (int, bool) {
	if b.Objects != nil {
		return b.Schema.Exact(name)
	}
	return b.Schema.Index(name)
}

// Column finds a field: a column, _file, _line, _offset, a JSON member, or a
// dotted path into one of those. The error is a *MissingField.
func (b *Block) Column(name string) (Column, error) {
	if i, ok := b.Index(name); ok {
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
	flat := memberColumn{b.Objects, name}
	if b.Objects != nil && slices.Contains(b.Dropped, name) {
		return Constant{NewAbsent()}, nil
	}
	if dot := strings.LastIndexByte(name, '.'); dot > 0 {
		if parent, err := b.Column(name[:dot]); err == nil {
			return pathColumn{parent, name[dot+1:], flat}, nil
		}
	}
	if b.Objects != nil {
		return flat, nil
	}
	return nil, &MissingField{Name: name, Have: b.Schema.names}
}

// Repeat returns the block in which row i is a copy of row parents[i], which
// are in ascending order.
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
	for _, row := range b.Rows {
		object := &b.Objects[row]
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

// Field returns the column for one of Names, or nil if there is none. Unlike
// Column it gives no meaning to dots and underscores.
func (b *Block) Field(name string) Column {
	if i, ok := b.Index(name); ok {
		return b.Columns[i]
	}
	if b.Objects == nil || slices.Contains(b.Dropped, name) {
		return nil
	}
	return memberColumn{b.Objects, name}
}
