package decode

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// folderFields adds to a block the fields of the name=value folders in its file's path. A
// column of the file wins over a folder with the same name. The extended schema is cached
// from one block to the next.
type folderFields struct {
	fields   []flow.Field
	from, to *record.Schema
}

func (f *folderFields) add(a *record.Arena, block *record.Block, file *flow.File) {
	if file == nil || len(file.Fields) == 0 {
		return
	}
	sameName := func(a, b flow.Field) bool { return a.Name == b.Name }
	if f.from != block.Schema || !slices.EqualFunc(f.fields, file.Fields, sameName) {
		f.fields, f.from, f.to = file.Fields, block.Schema, block.Schema
		for _, field := range file.Fields {
			if _, taken := f.to.Index(field.Name); !taken {
				f.to = record.NewSchema(append(slices.Clone(f.to.Names()), field.Name)...)
			}
		}
	}
	columns := a.Columns.Take(len(f.to.Names()))
	own := copy(columns, block.Columns)
	for _, field := range file.Fields {
		if i, _ := f.to.Index(field.Name); i >= own {
			columns[i] = record.Constant{Value: record.NewCell(field.Value, 0)}
		}
	}
	block.Schema, block.Columns = f.to, columns
}
