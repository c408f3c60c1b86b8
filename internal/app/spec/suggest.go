package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/streamer/streamer/internal/query/record"
)

// Suggest returns the name that the user probably meant: one that typed is a prefix
// or a misspelling of. It returns "" if there is none.
func Suggest(typed string, names []string) string {
	typed = strings.ToLower(typed)
	if typed == "filter" { // another word for where, and no misspelling of footer
		return ""
	}
	if nearest := record.Nearest(typed, names); levenshtein.ComputeDistance(typed, nearest) <= min(2, (len(typed)-1)/2) {
		return nearest
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, typed) }); i >= 0 && len(typed) > 2 {
		return names[i]
	}
	return ""
}

// adviseOnKey says what to do about a key that is not among those of its mapping.
func adviseOnKey(typed string, keys []string) string {
	var homes []string
	for _, o := range optionsOf(reflect.TypeFor[Spec]()) {
		if o.key() == typed {
			return "it belongs at the top level, with no indent"
		} else if o.part() != nil && o.key() != "inputs" && slices.Contains(keysOf(optionsOf(o.part())), typed) {
			homes = append(homes, o.key())
		}
	}
	if homes != nil {
		return "it belongs under " + strings.Join(homes, " or ")
	} else if meant := Suggest(typed, keys); meant != "" {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return fmt.Sprintf("the nearest is %q, of %s", record.Nearest(typed, keys), strings.Join(keys, ", "))
}
