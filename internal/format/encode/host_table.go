package encode

import (
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A Host is a Delta Lake or Iceberg table, as the encoder of its Parquet files sees it.
// Its methods may be called concurrently.
type Host interface {
	// Fields returns the columns that it has so far.
	Fields() []types.Field
	// Storable returns the nearest type that a new column can have.
	Storable(types.Type) types.Type
	// Binds reports whether a value that does not fit a column makes a bad record. That
	// is so for a key, whose type is needed from its first record on.
	Binds(column string) bool
	// Internal reports whether a column is for streamer's own use.
	Internal(column string) bool
}

// adoptHost makes the columns of the host known. Its types and spellings win, since
// other writers may have chosen them.
func (c *layoutChooser) adoptHost() {
	if c.options.Host == nil {
		return
	}
	known := c.types.known.clone()
	for _, field := range c.options.Host.Fields() {
		spelled := known.spelling[record.Fold(field.Name)]
		own := known.byName[spelled]
		delete(known.byName, spelled)
		known.set(field.Name, parquet.Declare(field.Type, own))
	}
	c.types.known = known
}

// declares reports whether a field gets a column even where no new ones are added.
func (o Options) declares(field string) bool {
	return o.Declared != nil && o.Declared(field) || o.Host != nil && o.Host.Internal(field)
}

// extend returns the type of a column, of which some parts may be known already.
func (o Options) extend(column *sampledColumn, known types.Type, in parquet.Inference) types.Type {
	if o.Host == nil {
		return column.extend(known, in)
	}
	// Later runs add to a table, so no sample is all of it.
	in.Complete, in.Key = false, o.Host.Binds(column.name)
	in.Final = in.Final && !o.adds() || in.Key
	return parquet.Declare(known, o.Host.Storable(column.extend(known, in)))
}

// binding returns the type that the values of column i must fit, given the one that they declare.
func (l *parquetLayout) binding(i int, declared types.Type) types.Type {
	if l.Host != nil && l.Host.Binds(l.table.Names[i]) {
		return l.table.Types[i]
	}
	return declared
}
