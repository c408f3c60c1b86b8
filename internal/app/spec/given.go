package spec

import (
	"fmt"
	"reflect"
	"slices"
)

// Given returns the options of an Input or Output that are set, as flags, except
// for those with some keys.
func Given[Part Input | Output](part *Part, except ...string) (flags []string) {
	for _, o := range optionsOf(reflect.TypeFor[Part]()) {
		value := o.in(part)
		if value.IsZero() || slices.Contains(except, o.key()) {
			continue
		}
		text := fmt.Sprint(value)
		if t, ok := reflect.TypeAssert[Time](value); ok {
			text = t.text // "2h" is another moment each time
		}
		name := o.Flag()
		if name == "-" {
			name = o.key()
		}
		flags = append(flags, "--"+name+" "+text)
	}
	return flags
}
