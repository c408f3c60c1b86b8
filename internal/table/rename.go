package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/query/types"
)

const (
	parquetMagic = "PAR1"
	// parquetTrailer is the size of what follows the footer: its length and the magic number.
	parquetTrailer = 8
	maxSchemaDepth = 1000
)

var errNotParquet = errors.New("the file is not Parquet, or is cut short or damaged")

// RenameFields shows a data file with its fields named as the table's columns are now, and
// without those that the table has dropped. Only the footer differs from the file's own.
func RenameFields(content io.ReaderAt, size int64, columns []Column) (io.ReaderAt, int64, error) {
	start, tail, err := readFooter(content, size)
	if err != nil {
		return nil, 0, err
	}
	var footer format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), tail[:len(tail)-parquetTrailer], &footer); err != nil {
		return nil, 0, fmt.Errorf("%w: %w", errNotParquet, err)
	}
	parser := schemaParser{rest: footer.Schema}
	root := parser.next(0)
	if parser.damaged || slices.ContainsFunc(footer.RowGroups, func(g format.RowGroup) bool { return len(g.Columns) != parser.leaves }) {
		return nil, 0, errNotParquet
	}
	if renameInFooter(&footer, root, columns) {
		tail, err = thrift.Marshal(new(thrift.CompactProtocol), &footer)
		if err != nil {
			return nil, 0, err
		}
		tail = append(binary.LittleEndian.AppendUint32(tail, uint32(len(tail))), parquetMagic...)
	}
	return splicedFile{content, start, tail}, start + int64(len(tail)), nil
}

// readFooter returns the end of a file, from where its footer starts.
func readFooter(content io.ReaderAt, size int64) (start int64, tail []byte, _ error) {
	read := func(length int64) error {
		if length < parquetTrailer || length > size {
			return errNotParquet
		}
		start, tail = size-length, make([]byte, length)
		_, err := io.ReadFull(io.NewSectionReader(content, start, length), tail)
		return err
	}
	if err := read(parquetTrailer); err != nil {
		return 0, nil, err
	}
	if string(tail[4:]) != parquetMagic {
		return 0, nil, errNotParquet
	}
	err := read(int64(binary.LittleEndian.Uint32(tail)) + parquetTrailer)
	return start, tail, err
}

// A splicedFile is the start of a file, and then other bytes.
type splicedFile struct {
	head     io.ReaderAt
	headSize int64
	tail     []byte
}

func (f splicedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < f.headSize {
		wanted := int(min(int64(len(p)), f.headSize-offset))
		n, err = f.head.ReadAt(p[:wanted], offset)
		if n < wanted {
			return n, err
		}
	}
	if at := offset + int64(n) - f.headSize; at >= 0 && at < int64(len(f.tail)) {
		n += copy(p[n:], f.tail[at:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// A storedField is a node of a file's schema.
type storedField struct {
	format.SchemaElement
	children []*storedField
	leaf     int // the index of its column chunks, if it has no children
}

// A schemaParser builds the tree that a footer lists depth first.
type schemaParser struct {
	rest    []format.SchemaElement
	leaves  int
	damaged bool
}

func (p *schemaParser) next(depth int) *storedField {
	p.damaged = p.damaged || len(p.rest) == 0 || depth > maxSchemaDepth
	if p.damaged {
		return nil
	}
	f := &storedField{SchemaElement: p.rest[0], leaf: p.leaves}
	p.rest = p.rest[1:]
	if f.isLeaf() {
		p.leaves++
	}
	for i := int32(0); i < f.NumChildren.V && !p.damaged; i++ {
		f.children = append(f.children, p.next(depth+1))
	}
	return f
}

func (f *storedField) isLeaf() bool { return f.Type.Valid && f.NumChildren.V == 0 }

// renameInFooter reports whether it has changed the footer.
func renameInFooter(footer *format.FileMetaData, root *storedField, columns []Column) bool {
	if !root.renameMembers(columns) && len(root.children) > 0 {
		// The file's rows still count, and a reader needs a column to find them.
		root.children = root.children[:1]
		root.children[0].Name = "\x00dropped"
	}
	var schema []format.SchemaElement
	var leaves []int
	var paths [][]string
	var flatten func(f *storedField, path []string)
	flatten = func(f *storedField, path []string) {
		if f.isLeaf() {
			leaves, paths = append(leaves, f.leaf), append(paths, path)
		} else {
			f.NumChildren.V = int32(len(f.children))
		}
		schema = append(schema, f.SchemaElement)
		for _, child := range f.children {
			flatten(child, append(slices.Clip(path), child.Name))
		}
	}
	flatten(root, nil)
	if slices.EqualFunc(schema, footer.Schema, func(a, b format.SchemaElement) bool { return a.Name == b.Name }) {
		return false
	}
	footer.Schema, footer.ColumnOrders = schema, footer.ColumnOrders[:min(len(leaves), len(footer.ColumnOrders))]
	for i := range footer.RowGroups {
		group := &footer.RowGroups[i]
		for to, from := range leaves {
			group.Columns[to] = group.Columns[from]
			group.Columns[to].MetaData.PathInSchema = paths[to]
		}
		group.Columns, group.SortingColumns = group.Columns[:len(leaves)], nil
	}
	return true
}

// renameMembers renames and drops the members of a struct. It leaves them as they are,
// and reports false, if none would be left.
func (f *storedField) renameMembers(columns []Column) bool {
	var kept []*storedField
	for _, member := range f.children {
		if c := member.findIn(columns); c != nil && member.renameParts(c) {
			member.Name, kept = c.Name, append(kept, member)
		}
	}
	if kept != nil {
		f.children = kept
	}
	return kept != nil
}

// findIn returns the column that a field holds, or nil. Ids decide where both sides have them.
func (f *storedField) findIn(columns []Column) *Column {
	var alike *Column
	for i := range columns {
		switch c := &columns[i]; {
		case c.ID != 0 && f.FieldID != 0:
			if c.ID == int(f.FieldID) {
				return c
			}
		case slices.Contains(c.Aliases, f.Name) || c.Aliases == nil && c.Name == f.Name:
			return c
		case c.Aliases == nil && strings.EqualFold(c.Name, f.Name):
			alike = c
		}
	}
	return alike
}

// renameParts reports whether any of a field's values are still a column's.
func (f *storedField) renameParts(c *Column) bool {
	if f.isLeaf() || len(f.children) == 0 {
		return true
	}
	switch repeated := f.children[0]; {
	case c.Type.Kind == types.Struct:
		return f.renameMembers(c.Parts)
	case c.Type.Kind == types.Map && len(repeated.children) == 2:
		return repeated.children[1].renameParts(&c.Parts[1])
	case c.Type.Kind != types.List:
		return true
	case len(repeated.children) == 1 && repeated.Name != "array" && !strings.HasSuffix(repeated.Name, "_tuple"):
		return repeated.children[0].renameParts(&c.Parts[0])
	default: // older writers repeat the element itself
		return repeated.renameParts(&c.Parts[0])
	}
}
