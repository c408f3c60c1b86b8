package record

import (
	"slices"
	"strings"
)

// Refers reports whether looking a name up with Block.Column may read a column:
// the name is the column's, in any case, or the path of a member inside it.
func Refers(name, column string) bool {
	for Fold(name) != Fold(column) {
		dot := strings.LastIndexByte(name, '.')
		if dot <= 0 {
			return false
		}
		name = name[:dot]
	}
	return true
}

// ReferredBy returns a test that is true of the columns that any of the names Refers to.
func ReferredBy(names ...string) func(column string) bool {
	return func(column string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return Refers(name, column) })
	}
}
