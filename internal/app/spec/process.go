package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
)

func processOptions() []Option {
	return slices.DeleteFunc(optionsOf(reflect.TypeFor[Spec]()), func(o Option) bool { return !o.is("process") })
}

// Process returns the options that hold for a whole process, each from the first pipeline that gives it.
func Process(pipelines []*Spec) *Spec {
	process := new(Spec)
	for _, s := range slices.Backward(pipelines) {
		for _, o := range processOptions() {
			if !o.in(s).IsZero() {
				o.in(process).Set(o.in(s))
			}
		}
		process.LogLevel = cmp.Or(s.LogLevel, process.LogLevel) // for what is logged about no one pipeline
	}
	return process
}

// JoinProcess gives the pipeline the options of its process. It must not ask for others.
func (s *Spec) JoinProcess(process *Spec) error {
	for _, o := range processOptions() {
		own, shared := o.in(s), o.in(process)
		if !own.IsZero() && !own.Equal(shared) {
			return fmt.Errorf("%s holds for the whole process, which has another value: give it in one file or as a flag, and restart the process to change it", o.key())
		}
		own.Set(shared)
	}
	return nil
}

// Equal reports whether two specs say the same, wherever in their files they do.
func (s *Spec) Equal(other *Spec) bool {
	sameFields := func(a, b NamedInput) bool { return a.Name == b.Name && reflect.DeepEqual(a.Fields, b.Fields) }
	return sameOptions(reflect.ValueOf(*s), reflect.ValueOf(*other)) &&
		reflect.DeepEqual(s.Input.Fields, other.Input.Fields) && slices.EqualFunc(s.Inputs, other.Inputs, sameFields)
}

// sameOptions compares two parts of a spec, or two lists of parts.
func sameOptions(a, b reflect.Value) bool {
	if a.Kind() == reflect.Slice {
		same := a.Len() == b.Len()
		for i := 0; same && i < a.Len(); i++ {
			same = sameOptions(a.Index(i), b.Index(i))
		}
		return same
	}
	return !slices.ContainsFunc(optionsOf(a.Type()), func(o Option) bool {
		x, y := a.FieldByIndex(o.field.Index), b.FieldByIndex(o.field.Index)
		if o.part() != nil {
			return !sameOptions(x, y)
		}
		if t, ok := reflect.TypeAssert[Time](x); ok { // "2h" is another moment at each loading
			return t.text != y.Interface().(Time).text
		}
		return !reflect.DeepEqual(x.Interface(), y.Interface())
	})
}
