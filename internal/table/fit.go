package table

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// maxFolders bounds a worker's cache of partition folders.
const maxFolders = 4096

// A fitter is one worker's state for fitting blocks to a table: it converts text to
// the types of its columns, rejects what it cannot hold, and names each row's partition.
type fitter struct {
	*writer
	arena   record.Arena
	setters map[string]*record.Setter
	folders map[string]record.Value // by the texts of the partition values
	rejects []flow.Reject
}

func (w *writer) newFitter() flow.Step[record.Block, record.Block] {
	c := &fitter{writer: w, setters: map[string]*record.Setter{}, folders: map[string]record.Value{}}
	return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[record.Block]) error {
		c.arena.Reset()
		c.rejects = out.Rejects
		for _, block := range in.Items {
			if len(block.Rows) == 0 {
				continue
			}
			if fitted, err := c.fit(block); err != nil {
				c.rejects = block.Fail(c.rejects, err)
			} else if len(fitted.Rows) > 0 {
				out.Items = append(out.Items, fitted)
			}
		}
		out.Rejects = c.rejects
		return nil
	}
}

func (c *fitter) set(block *record.Block, name string, column record.Column) {
	if c.setters[name] == nil {
		name = strings.Clone(name)
		c.setters[name] = &record.Setter{Name: name}
	}
	*block = c.setters[name].Apply(&c.arena, *block, column)
}

func (c *fitter) fit(block record.Block) (record.Block, error) {
	columns := c.latest.Load().Columns
	if err := c.checkNames(&block, columns); err != nil {
		return block, err
	}
	if len(block.Rows) == 0 {
		return block, nil
	}
	// A key may be a path, or a name such as _file. It then becomes a column of its own.
	for _, name := range c.keyColumns {
		column, err := block.Column(name)
		if err != nil {
			return block, err
		}
		if strings.Contains(name, ".") || strings.HasPrefix(name, "_") {
			c.set(&block, name, column)
		}
	}
	c.convert(&block, columns)
	for _, name := range c.identifying {
		c.rejectIf(&block, block.Field(name), func(v record.Value) string {
			if v.IsEmpty() {
				return fmt.Sprintf("field %q has no value, and the table goes by it", name)
			}
			return ""
		})
	}
	for _, column := range columns {
		if column.constrained() {
			c.checkConstraints(&block, column)
		}
	}
	c.set(&block, filesink.FolderField, c.route(&block))
	return block, nil
}

// checkNames rejects the rows with a field that would pass for one of streamer's own. It
// fails if a key's values would not reach its column: that takes only the JSON members that
// are spelled as it is, and a new column is spelled as the first such field.
func (c *fitter) checkNames(block *record.Block, columns []Column) error {
	names := block.Names()
	for _, name := range names {
		if strings.EqualFold(name, changeField) || strings.EqualFold(name, filesink.FolderField) {
			c.rejectIf(block, block.Field(name), func(v record.Value) string {
				if v.Kind() == record.Absent {
					return ""
				}
				return fmt.Sprintf("field %q has a name that streamer uses in tables: rename or drop it", name)
			})
		}
	}
	if block.Objects == nil {
		return nil
	}
	for _, key := range c.keyColumns {
		spelled := find(columns, key).Name
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) }); spelled == "" && i >= 0 {
			spelled = names[i]
		}
		if spelled != "" && spelled != key {
			return fmt.Errorf("the table cannot go by %q, since it spells that column %q, and letter case counts in JSON: rename or drop one of them", key, spelled)
		}
	}
	return nil
}

// convert gives the block's fields the types of their columns, where the encoder would not.
func (c *fitter) convert(block *record.Block, columns []Column) {
	convertTo := func(name string, t types.Type) {
		if from := block.Field(name); from != nil && !record.TypeOf(from).Equal(t) {
			c.set(block, name, record.Typed{Column: converted{from: from, to: t, locale: c.Locale, rounds: c.Binds(name)}, Type: t, Inferred: true})
		}
	}
	for _, column := range columns {
		t := column.Type
		if t.Nested() || isText(t) {
			continue
		}
		// JSON has numbers and booleans of its own, and its members are read faster as they are.
		_, isColumn := block.Index(column.Name)
		lacksForm := isTime(t) || t.Kind == types.Decimal && !isColumn || t.Kind == types.Float
		if lacksForm || isColumn && holdsText(block.Field(column.Name)) || !isColumn && c.isKey(column.Name) {
			convertTo(column.Name, t)
		}
	}
	for i, name := range block.Schema.Names() {
		if t := record.TypeOf(block.Columns[i]); t.Zoneless && !c.traits.Zoneless && indexOf(columns, name) < 0 {
			convertTo(name, types.Of(types.Micros))
		}
	}
}

func holdsText(column record.Column) bool {
	t := record.TypeOf(column)
	return !t.Known() || t.Kind == types.String
}

// A converted column has the values of another as a scalar type, except those that are none.
type converted struct {
	from   record.Column
	to     types.Type
	locale record.Locale
	// rounds says that a time may lose its nanoseconds, and a number the digits that a 32-bit float lacks.
	rounds bool
}

func (c converted) Gather(a *record.Arena, rows []uint32) []record.Value {
	from := c.from.Gather(a, rows)
	values := a.Values.Take(len(from))
	for i, v := range from {
		v = convert(c.locale, v, c.to)
		switch {
		case !c.rounds:
		case c.to.Kind == types.Micros && v.Kind() == record.Time:
			v = v.WithText("")
		case c.to.Kind == types.Float && v.IsNumber() && math.Abs(v.Float()) <= math.MaxFloat32:
			v = parquet.FloatValue(float64(float32(v.Float())), 32)
		}
		values[i] = v
	}
	return values
}

// rejectIf takes out the rows for whose value fault returns a cause.
func (c *fitter) rejectIf(block *record.Block, column record.Column, fault func(record.Value) string) {
	kept := c.arena.Rows.Take(len(block.Rows))[:0]
	for i, v := range column.Gather(&c.arena, block.Rows) {
		if cause := fault(v); cause != "" {
			c.rejects = append(c.rejects, block.Reject(block.Rows[i], cause))
		} else {
			kept = append(kept, block.Rows[i])
		}
	}
	if len(kept) < len(block.Rows) {
		block.Rows = kept
	}
}

// constrained reports whether some value of the column's type is not allowed in it.
func (c Column) constrained() bool {
	parts := c.Parts
	if c.Type.Kind == types.Map {
		parts = parts[1:] // a key is never null
	}
	return c.Required || c.Bits > 0 || slices.ContainsFunc(parts, Column.constrained)
}

// checkConstraints spares deletes, which need only their key.
func (c *fitter) checkConstraints(block *record.Block, column Column) {
	values := block.Field(column.Name)
	if values == nil {
		values = record.Constant{}
	}
	deleted := c.deletes(&c.arena, block)
	i := -1
	c.rejectIf(block, values, func(v record.Value) string {
		i++
		if deleted != nil && deleted[i].IsTrue() {
			return ""
		}
		return c.violation(column, column.Name, v)
	})
}

// violation returns why a value is not allowed in a column, or "".
func (c *fitter) violation(column Column, path string, v record.Value) string {
	switch n, whole := v.Int(); {
	case v.IsEmpty() && column.Required:
		return fmt.Sprintf("field %q has no value, and the table requires one", path)
	case v.IsEmpty():
		return ""
	case column.Bits > 0 && v.IsNumber() && whole && n>>(column.Bits-1) != n>>63:
		return fmt.Sprintf("field %q: %d does not fit the table's integer of %d bits", path, n, column.Bits)
	}
	for _, part := range c.partsOf(column, v) {
		if cause := c.violation(part.column, path+"."+part.column.Name, part.value); cause != "" {
			return cause
		}
	}
	return ""
}

type partValue struct {
	column Column
	value  record.Value
}

func (c *fitter) partsOf(column Column, v record.Value) (parts []partValue) {
	isObject := v.Kind() == record.JSON && v.Text()[0] == '{'
	switch {
	case column.Type.Kind == types.List:
		elements, _ := c.arena.Elements(v)
		for _, element := range elements {
			parts = append(parts, partValue{column.Parts[0], element})
		}
	case column.Type.Kind == types.Struct && isObject:
		for _, member := range column.Parts {
			parts = append(parts, partValue{member, c.arena.Member(v, member.Name)})
		}
	case column.Type.Kind == types.Map && isObject:
		object := c.arena.Node(v)
		for _, member := range object.Members {
			parts = append(parts, partValue{column.Parts[1], c.arena.FromJSON(object.Value(member))})
		}
	}
	return parts
}

// route returns the folder of each row, and takes out the rows that can have none.
func (c *fitter) route(block *record.Block) record.Column {
	if len(c.partitions) == 0 {
		return record.Constant{}
	}
	sources := make([][]record.Value, len(c.partitions))
	for p, field := range c.partitions {
		sources[p] = block.Field(field.Source).Gather(&c.arena, block.Rows)
	}
	folders := c.arena.Values.Take(len(block.Rows))
	values := make([]record.Value, len(sources))
	var key []byte
	for i := range folders {
		if i > 0 && !slices.ContainsFunc(sources, func(source []record.Value) bool { return source[i] != source[i-1] }) {
			folders[i] = folders[i-1]
			continue
		}
		key = key[:0]
		for p, source := range sources {
			values[p] = c.partitionValue(p, source[i])
			key = values[p].AppendStored(key)
		}
		folder, known := c.folders[string(key)]
		if !known {
			if len(c.folders) == maxFolders {
				clear(c.folders)
			}
			folder = c.folderOf(values)
			c.folders[string(key)] = folder
		}
		folders[i] = folder
	}
	column := &record.Computed{Rows: block.Rows, Values: folders}
	c.rejectIf(block, column, func(folder record.Value) string {
		if folder.Kind() == record.Bad {
			return folder.Text()
		}
		return ""
	})
	return column
}

// partitionValue returns the value of the p-th partition field, or Bad.
func (c *fitter) partitionValue(p int, v record.Value) record.Value {
	field := &c.partitions[p]
	switch {
	case v.IsNull(), v.IsEmpty() && (!c.traits.EmptyPartitions || c.sourceTypes[p].Known() && !isText(c.sourceTypes[p])):
		return record.Value{}
	case v.Kind() == record.JSON || v.Kind() == record.List:
		return record.Badf("field %q: a table cannot be partitioned by a list or an object", field.Source)
	case field.Transform == nil:
		return v
	}
	source := c.sourceTypes[p]
	if isText(source) {
		v = record.NewText(c.arena.Text(v), 0)
	} else if v.IsNumber() == isTime(source) || v.IsText() {
		return record.Badf("field %q: %s does not fit its type, %s", field.Source, v.Quoted(), source)
	}
	return field.Transform(v)
}

// folderOf returns the folder for the values of the partition fields, or Bad.
func (c *fitter) folderOf(values []record.Value) record.Value {
	texts := make([]string, len(values))
	for p, v := range values {
		if v.Kind() == record.Bad {
			return v.Clone()
		}
		texts[p] = v.String()
		if c.traits.EmptyPartitions && !v.IsNull() && isBlank(texts[p]) {
			texts[p] += "\x00"
		}
	}
	folder, err := filesink.Folder(namesOf(c.partitions), texts)
	if err != nil {
		return record.Badf("%v", err)
	}
	return record.NewText(folder, 0)
}

// isBlank reports whether a text has nothing but NUL bytes. A folder's name has no other
// way to tell the empty text from null, so such a text gets one more there.
func isBlank(text string) bool { return strings.Trim(text, "\x00") == "" }

func namesOf(partitions []PartitionField) (names []string) {
	for _, field := range partitions {
		names = append(names, field.Name)
	}
	return names
}
