package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
)

// A fieldFacts is what is known of a field of an aggregate's or a top's results.
type fieldFacts struct {
	name string
	// key is the part of the results' key that the field identifies, or "".
	key string
	// bound is steps.WindowStart or steps.WindowEnd if the field holds that of a window.
	bound string
	// stable says that no revision changes it, and grows that none lowers it.
	stable, grows bool
}

// facts follows the fields of results through the steps after them. Other fields are left out.
type facts map[string]fieldFacts

func (f facts) put(field fieldFacts) { f[record.Fold(field.name)] = field }
func (f facts) of(name string) fieldFacts {
	return f[record.Fold(name)]
}

// stable reports whether no revision changes any of some fields.
func (f facts) stable(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		parent, _, _ := strings.Cut(name, ".")
		return !f.of(name).stable && !f.of(parent).stable
	})
}

// find returns the first field for which a test holds, by name. A window's start comes before its end.
func (f facts) find(test func(fieldFacts) bool) (fieldFacts, bool) {
	all := slices.SortedFunc(maps.Values(f), func(a, b fieldFacts) int {
		return cmp.Or(strings.Compare(b.bound, a.bound), strings.Compare(a.name, b.name))
	})
	if i := slices.IndexFunc(all, test); i >= 0 {
		return all[i], true
	}
	return fieldFacts{}, false
}

// after returns the facts after a step that makes no results of its own.
func (f facts) after(s step) facts {
	out := maps.Clone(f)
	forget := func(name string) {
		maps.DeleteFunc(out, func(_ string, field fieldFacts) bool {
			return record.Refers(field.name, name) || record.Refers(name, field.name)
		})
	}
	for _, name := range slices.Concat(s.compiled.Removes, namesOfFields(s.compiled.Made(plan.Schema{}))) {
		forget(name)
	}
	if !s.is("set", "select") {
		return out
	}
	list, known := string(s.Select), f
	if s.is("set") {
		list, known = string(s.Set), maps.Clone(f) // each of its items sees those before it
	} else {
		clear(out)
	}
	for _, text := range expr.SplitList(list) {
		items, _ := expr.CompileList(text, record.Locale{}) // the step has compiled them
		for _, item := range items {
			reads := item.Fields()
			field := fieldFacts{stable: known.stable(reads)}
			if _, value, _ := strings.Cut(text, "="); len(reads) == 1 && (item.Name == reads[0] && !item.Assigned || strings.TrimSpace(value) == reads[0]) {
				field = known.of(reads[0])
			}
			field.name = item.Name
			out.put(field)
			if s.is("set") {
				known.put(field)
			}
		}
	}
	return out
}

func namesOfFields(schema plan.Schema) (names []string) {
	for _, field := range schema.Fields {
		names = append(names, field.Name)
	}
	return names
}

// through returns the facts of a step's own results.
func (f facts) through(s step) facts {
	out, results := facts{}, s.compiled.Results
	for _, name := range results.Grows {
		out.put(fieldFacts{name: name, grows: true})
	}
	for _, name := range s.compiled.Key {
		out.put(fieldFacts{name: name, key: name, stable: true})
	}
	switch {
	case s.Window != "":
		for _, bound := range []string{steps.WindowStart, steps.WindowEnd} {
			out.put(fieldFacts{name: bound, key: steps.WindowStart, bound: bound, stable: true})
		}
	case hasWindows(s.Step):
	case s.is("top"):
		out.put(fieldFacts{name: steps.RankField, key: out.of(steps.RankField).key, stable: true})
		fallthrough
	default:
		// The bounds of an earlier window stay what they are, if the results are by window.
		i := slices.IndexFunc(results.Unchanged, func(name string) bool { return f.of(name).bound != "" })
		for _, field := range f {
			kept := s.is("top") || slices.ContainsFunc(results.Unchanged, func(name string) bool { return record.Fold(name) == record.Fold(field.name) })
			if i >= 0 && field.bound != "" && kept {
				out.put(fieldFacts{name: field.name, key: cmp.Or(out.of(field.name).key, results.Unchanged[i]), bound: field.bound, stable: true})
			}
		}
	}
	return out
}

// keeps reports whether a result that has passed a condition passes it after every revision.
func (f facts) keeps(condition *expr.Expr) bool {
	comparisons, whole := condition.Comparisons()
	return f.stable(condition.Fields()) || whole && !slices.ContainsFunc(comparisons, func(c expr.Comparison) bool {
		return !f.of(c.Field).stable && (!f.of(c.Field).grows || !strings.HasPrefix(c.Operator, ">"))
	})
}

// keyOf returns the present names of a key's fields.
func (f facts) keyOf(key []string) (names []string, err error) {
	for _, part := range key {
		field, ok := f.find(func(field fieldFacts) bool { return field.key == part })
		if !ok {
			return nil, fmt.Errorf("%s identifies the results, and a later step drops or changes it", part)
		}
		names = append(names, field.name)
	}
	return names, nil
}
