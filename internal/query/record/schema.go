package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/streamer/streamer/internal/base/jsonscan"
)

// A Schema is the names of a block's columns. It never changes.
type Schema struct {
	names  []string
	labels []string // each name as it starts a JSON member: ,"name":
	exact  map[string]int
	folded map[string]int
}

// NewSchema returns a schema with these names, which must be unique. It does not copy the
// slice.
func NewSchema(names ...string) *Schema {
	s := &Schema{names: names, exact: make(map[string]int, len(names)), folded: make(map[string]int, len(names))}
	for i, name := range slices.Backward(names) {
		s.exact[name], s.folded[Fold(name)] = i, i
	}
	for _, name := range names {
		s.labels = append(s.labels, ","+string(jsonscan.AppendQuoted(nil, name))+":")
	}
	return s
}

// Fold normalises a column name for matching: it lowers the case and trims outer spaces.
func Fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// Names returns the names in order. The caller must not change them.
func (s *Schema) Names() []string { return s.names }

// Exact returns the index of the column with exactly this name.
func (s *Schema) Exact(name string) (int, bool) {
	i, ok := s.exact[name]
	return i, ok
}

// Index returns the index of the column that a name matches. An exact match wins.
func (s *Schema) Index(name string) (int, bool) {
	i, ok := s.exact[name]
	if !ok {
		i, ok = s.folded[Fold(name)]
	}
	return i, ok
}

// A MissingField says that a block's records have no such field.
type MissingField struct {
	Name string
	Have []string
}

func (e *MissingField) Error() string {
	const shown = 12
	if len(e.Have) == 0 {
		return fmt.Sprintf("there is no field %q", e.Name)
	}
	have := fmt.Sprintf("%.40q", e.Have[:min(len(e.Have), shown)])
	if len(e.Have) > shown {
		have += fmt.Sprintf(" and %d more", len(e.Have)-shown)
	}
	return fmt.Sprintf("there is no field %q; the nearest is %.60q, of %s", e.Name, Nearest(e.Name, e.Have), have)
}

// Nearest returns the candidate that is most similar to name. candidates must not be
// empty.
func Nearest(name string, candidates []string) string {
	distance := func(candidate string) int { return levenshtein.ComputeDistance(Fold(name), Fold(candidate)) }
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}
