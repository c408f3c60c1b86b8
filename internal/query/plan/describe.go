package plan

import (
	"slices"
	"strings"
)

// Describe says what a step does with an input, for people.
func (s Step) Describe(in Schema) string {
	var parts []string
	add := func(verb, what string) {
		if what != "" {
			parts = append(parts, verb+" "+what)
		}
	}
	if s.Reads.Others == ReadsOthers {
		add("reads", "every field")
	} else {
		add("reads", list(s.Reads.Fields))
	}
	if s.Reads.Others == DropsOthers {
		add("makes only", s.Made(in).String())
	} else {
		add("makes", s.Made(in).String())
	}
	add("removes", list(s.Removes))
	add("keeps", string(s.State))
	switch {
	case s.Updates && len(s.Key) > 0:
		add("with state, updates the key", list(s.Key))
	case s.Updates:
		add("with state, updates", "its one record")
	case s.State.Saved():
		add("only", "appends")
	}
	return strings.Join(parts, "; ")
}

// list joins names, without repeats.
func list(names []string) string {
	var unique []string
	for _, name := range names {
		if !slices.Contains(unique, name) {
			unique = append(unique, name)
		}
	}
	return strings.Join(unique, ", ")
}
