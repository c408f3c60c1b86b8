package format

import (
	"strings"
	"unicode"

	"github.com/streamer/streamer/internal/record"
)

// Project says which columns a pipeline may look at. Where a format allows it,
// the others are not read, and are null. Call it before any file is read.
func (d *Decoder) Project(needed func(column string) bool) { d.needed = needed }

// MentionedIn returns, for Project, a test that holds for at least the columns
// that these names or expressions refer to.
func MentionedIn(texts ...string) func(column string) bool {
	all := strings.ToLower(strings.Join(texts, "\n"))
	escapes := strings.Contains(all, `\`) // a name may be spelled with them
	inWord := func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	return func(column string) bool {
		column = record.Fold(column)
		odd := strings.TrimFunc(column, inWord) != ""
		return strings.Contains(all, column) || odd && escapes
	}
}
