package spec

import (
	"fmt"
	"reflect"
	"slices"
)

// AsFlags returns the options of an Input, an Output or a Step that are set, written as flags.
// It leaves out those whose keys are in except.
func AsFlags[Part Input | Output | Step](part *Part, except ...string) (flags []string) {
	for _, o := range optionsOf(reflect.TypeFor[Part]()) {
		value := o.in(part)
		if value.IsZero() || slices.Contains(except, o.key()) {
			continue
		}
		text := fmt.Sprint(value)
		if t, ok := reflect.TypeAssert[Time](value); ok {
			text = t.text // as it was written, since "2h" means a different moment in each run
		}
		name := o.Flag()
		if name == "-" {
			name = o.key()
		}
		flags = append(flags, "--"+name+" "+text)
	}
	return flags
}
