package record

import "slices"

// A Dropper removes fields from blocks. It caches the schema that it made last,
// so each worker needs its own.
type Dropper struct {
	Names []string

	from, to *Schema
	kept     []int
	parents  parentSetters
}

// Apply returns the block without the fields. A dot in a name has no meaning.
func (d *Dropper) Apply(a *Arena, b Block) Block {
	if d.from != b.Schema {
		d.from, d.kept = b.Schema, nil
		var names []string
		for i, name := range b.Schema.names {
			if !slices.ContainsFunc(d.Names, func(dropped string) bool { j, ok := b.Index(dropped); return ok && i == j }) {
				d.kept, names = append(d.kept, i), append(names, name)
			}
		}
		d.to = NewSchema(names...)
	}
	columns := a.Columns.Take(len(d.kept))
	for i, kept := range d.kept {
		columns[i] = b.Columns[kept]
	}
	b.Schema, b.Columns = d.to, columns
	if b.Objects != nil {
		b.Dropped = slices.Concat(b.Dropped, d.Names)
	}
	return b
}

// A Setter adds or replaces one field of blocks. It caches the schema that it
// made last, so each worker needs its own.
type Setter struct {
	Name string

	from, to *Schema
	parents  parentSetters
}

// Apply returns the block with the field. A dot in its name has no meaning.
func (s *Setter) Apply(a *Arena, b Block, column Column) Block {
	i, exists := b.Index(s.Name)
	if !exists {
		if s.from != b.Schema {
			s.from, s.to = b.Schema, NewSchema(append(slices.Clone(b.Schema.names), s.Name)...)
		}
		i, b.Schema = len(b.Columns), s.to
	}
	columns := a.Columns.Take(len(b.Schema.names))
	copy(columns, b.Columns)
	columns[i], b.Columns = column, columns
	return b
}
