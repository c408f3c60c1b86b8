package encode

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// maxInferredColumns is the width past which the new members of JSON records are rescued, since
// their names are probably data.
const maxInferredColumns = 2048

// A parquetLayout is what only Parquet's outputLayout has.
type parquetLayout struct {
	table   parquet.Table
	spooler *parquet.Spooler
	columnRules
}

// columnRules decide which fields may become columns.
type columnRules struct {
	Options
	known  knownColumns
	closed bool // no column or member may be added, unless it is declared
}

// columnFor returns the name of the column that a field has or may get. exact says that the
// field is a JSON member.
func (r *columnRules) columnFor(field string, exact bool) (name string, ok bool) {
	if _, known := r.known.byName[field]; known || field == parquet.RescuedColumn {
		return field, field != parquet.RescuedColumn
	}
	// Spark refuses columns that differ only in letter case.
	if name, taken := r.known.spelling[record.Fold(field)]; taken || strings.EqualFold(field, parquet.RescuedColumn) {
		return name, taken && !exact
	}
	if r.declares(field) {
		return field, true
	}
	return field, !r.closed && (!exact || len(r.known.byName) < maxInferredColumns)
}

// newParquetLayout returns a finished layout.
func newParquetLayout(table parquet.Table, rules columnRules) *outputLayout {
	s := newLayout(format.Parquet, table.Names)
	s.parquet = &parquetLayout{table, parquet.NewSpooler(table), rules}
	s.Header = s.parquet.spooler.Header()
	return s
}

// outgrows reports whether a block needs a new layout. It leaves the block drafted for the
// current one.
func (c *layoutChooser) outgrows(current *outputLayout, prepared *outputBlock) bool {
	if prepared.draft == nil || prepared.layout != current {
		c.newChunker().draft(prepared, current)
	}
	drift := prepared.draft.drift
	return c.target.Shape != flow.Single && (drift.Outgrown || drift.NeedsColumn && current.parquet.table.Rescue == parquet.NoRescue)
}

// emitParquet is emit for Parquet.
func (c *layoutChooser) emitParquet(ctx context.Context, out *flow.Batch[outputBlock], blocks []outputBlock, complete bool) error {
	current, err := c.growLayout(ctx, blocks, complete)
	if err != nil {
		return err
	}
	writer := c.newChunker()
	needsColumn := false
	for i := range blocks {
		writer.draft(&blocks[i], current)
		needsColumn = needsColumn || blocks[i].draft.drift.NeedsColumn
	}
	if table := current.parquet.table; needsColumn && table.Rescue == parquet.NoRescue {
		table.Rescue = parquet.AlwaysRescue
		known := c.types.known.clone()
		known.set(parquet.RescuedColumn, types.Of(types.JSON))
		c.types.update(known)
		current, writer = newParquetLayout(table, current.parquet.columnRules), c.newChunker()
		for i := range blocks {
			writer.draft(&blocks[i], current)
		}
	}
	c.use(current)
	c.latestParquet.Store(current)
	for _, prepared := range blocks {
		c.emitDrafted(out, prepared)
	}
	return nil
}

func (c *layoutChooser) emitDrafted(out *flow.Batch[outputBlock], prepared outputBlock) {
	out.Items = append(out.Items, prepared)
	c.rescued.add(c.types.stage, prepared.draft.drift)
	if c.widening != nil {
		c.widening.learn(&prepared)
	} else { // otherwise they may yet get columns
		c.rescued.warn(c.types.stage)
	}
}

// growLayout returns a layout with the columns of the current one, and all that blocks add.
func (c *layoutChooser) growLayout(ctx context.Context, blocks []outputBlock, complete bool) (*outputLayout, error) {
	c.adoptHost()
	table := parquet.Table{Compression: c.target.Compression}
	if previous := c.layouts[format.Parquet]; previous != nil {
		table = previous.parquet.table
	} else if c.target.Shape == flow.Single && !complete { // one file cannot start again with another layout
		table.Rescue = parquet.RescueIfUsed
	} else if c.types.known.byName[parquet.RescuedColumn].Known() {
		table.Rescue = parquet.AlwaysRescue
	}
	adds := c.options.adds()
	rules := columnRules{c.options, c.types.known.clone(), !adds && (c.options.Declared != nil || len(c.types.known.byName) > 0)}
	columns := sampleColumns(&rules, table.Names, blocks)
	columns = c.withEarlierColumns(columns)
	if len(columns) > c.options.MaxColumns {
		return nil, c.tooWide()
	}
	inference := parquet.Inference{Complete: complete, Final: complete || !adds || c.target.Shape == flow.Single, Closed: rules.closed}
	chosen, err := c.chooseTypes(ctx, columns, inference)
	if err == nil && len(chosen) == 0 { // a file needs a column
		inference.Final = true
		chosen, err = c.chooseTypes(ctx, columns, inference)
	}
	if err != nil {
		return nil, err
	}
	table.Names, table.Types, rules.known = nil, nil, c.types.known.clone()
	for _, column := range columns {
		if t, ok := chosen[column.name]; ok {
			table.Names, table.Types = append(table.Names, column.name), append(table.Types, t)
			rules.known.set(column.name, t)
		}
	}
	if len(table.Names) == 0 {
		if !slices.ContainsFunc(blocks, func(b outputBlock) bool { return len(b.names) > 0 }) {
			return nil, c.noFields()
		}
		table.Rescue = parquet.AlwaysRescue
	}
	c.types.update(rules.known)
	rules.closed = !adds
	return newParquetLayout(table, rules), nil
}

// withEarlierColumns appends the columns that only earlier runs had, so that no part lacks a
// column of the parts before it.
func (c *layoutChooser) withEarlierColumns(columns []*sampledColumn) []*sampledColumn {
	earlier := maps.Clone(c.types.known.byName)
	for _, column := range columns {
		delete(earlier, column.name)
	}
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if name != parquet.RescuedColumn && !slices.Contains(c.target.Keys, name) {
			columns = append(columns, &sampledColumn{name: name})
		}
	}
	return columns
}

// chooseTypes returns the types of those columns that have one yet.
func (c *layoutChooser) chooseTypes(ctx context.Context, columns []*sampledColumn, in parquet.Inference) (map[string]types.Type, error) {
	chosen := map[string]types.Type{}
	for _, column := range columns {
		chosen[column.name] = c.types.known.byName[column.name]
	}
	for overruled := true; overruled; {
		for _, column := range columns {
			chosen[column.name] = c.options.extend(column, chosen[column.name], in)
		}
		var err error
		overruled, err = c.types.agree(ctx, chosen)
		if err != nil {
			return nil, err
		}
	}
	for _, column := range columns {
		t := parquet.Writable(chosen[column.name])
		chosen[column.name] = t
		if !t.Known() {
			delete(chosen, column.name)
		} else if declared := column.declared(); c.options.Host == nil && declared.Known() && !declared.Nested() && !parquet.Declare(types.Type{}, declared).Equal(t) {
			c.types.stage.Log().Warn("a column keeps the type that the output already has: write to a new output to change it",
				zap.String("column", column.name), zap.Stringer("type", t), zap.Stringer("wanted", declared))
		}
	}
	return chosen, nil
}

// A sampledColumn is a column of a layout, and where a sample has its values.
type sampledColumn struct {
	name    string
	sources []sampledField
}

type sampledField struct {
	block *outputBlock
	record.Typed
}

// sampleColumns returns the named columns, followed by those that blocks add. It notes the added
// names in rules.
func sampleColumns(rules *columnRules, names []string, blocks []outputBlock) (columns []*sampledColumn) {
	byName := map[string]*sampledColumn{}
	columnNamed := func(name string) *sampledColumn {
		if byName[name] == nil {
			name = strings.Clone(name)
			byName[name] = &sampledColumn{name: name}
			columns = append(columns, byName[name])
			rules.known.set(name, rules.known.byName[name])
		}
		return byName[name]
	}
	for _, name := range names {
		columnNamed(name)
	}
	for i := range blocks {
		b := &blocks[i]
		for _, field := range b.names {
			if name, ok := rules.columnFor(field, b.exact); ok && (name == field || !slices.Contains(b.names, name)) {
				column := columnNamed(name)
				column.sources = append(column.sources, sampledField{b, record.AsTyped(b.Field(field))})
			}
		}
	}
	return columns
}

// declared returns the type that the blocks give the column. It is unknown if they disagree.
// Structs may differ in their members.
func (c *sampledColumn) declared() (t types.Type) {
	for i, source := range c.sources {
		if i > 0 && !outermost(source.Type).Equal(outermost(c.sources[0].Type)) {
			return types.Type{}
		}
		if i == 0 || t.Nested() && !t.Equal(source.Type) {
			t = parquet.Declare(t, source.Type)
		}
	}
	return t
}

// extend returns the column's type, of which some parts may be known already.
func (c *sampledColumn) extend(known types.Type, in parquet.Inference) types.Type {
	known = parquet.Declare(known, c.declared())
	if known.Known() && !known.Nested() {
		return known
	}
	var arena record.Arena
	var values []record.Value
	for _, source := range c.sources {
		in.Final = in.Final || source.block.hasFixedColumns() && !known.Known()
		for _, v := range source.Gather(&arena, source.block.Rows) {
			if !v.IsEmpty() {
				values = append(values, v)
			}
		}
	}
	return in.Extend(c.name, known, values)
}
