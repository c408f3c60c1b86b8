package record

// A Struct is a column of objects that has their members as columns too. A path into it
// needs no JSON, so its values keep their kinds.
type Struct interface {
	Column
	// Member returns the column at a path inside the objects.
	Member(path string) Column
}

// memberOf returns the column at a path inside a Struct, or nil for any other column.
func memberOf(column Column, path string) Column {
	switch column := column.(type) {
	case Struct:
		return column.Member(path)
	case Typed:
		return memberOf(column.Column, path)
	case repeated:
		if member := memberOf(column.column, path); member != nil {
			return repeated{member, column.parents}
		}
	}
	return nil
}
