package spec

import (
	"fmt"
	"reflect"
	"slices"
)

// repeated returns the options of a part that take one value, and were given different ones.
func repeated[Part any](f *Flags) []Option {
	return slices.DeleteFunc(flagsOf[Part](), func(o Option) bool {
		var values []string
		for _, given := range f.settings {
			if given.flag == o.Flag() {
				values = append(values, given.text)
			}
		}
		return o.field.Type.Kind() == reflect.Slice || o.key() == "to" || len(slices.Compact(values)) < 2
	})
}

// checkRepeats refuses the repeated flags whose values were probably all meant to apply.
func (f *Flags) checkRepeats() error {
	for _, o := range slices.Concat(repeated[Input](f), repeated[Output](f)) {
		if o.field.Type == reflect.TypeFor[List]() || o.field.Type == reflect.TypeFor[Types]() {
			return fmt.Errorf("--%s is given more than once: give it one list, with commas", o.Flag())
		}
	}
	outputs := 0
	for _, given := range f.settings {
		if given.flag == "output" {
			outputs++
		}
	}
	if options := repeated[Output](f); len(options) > 0 && outputs > 1 {
		return fmt.Errorf("--%s is given more than once, but it applies to every output: use a YAML file to give each its own", options[0].Flag())
	}
	return nil
}

// Overridden returns the flags that were given several values, of which the last applies.
func (f *Flags) Overridden() (flags []string) {
	for _, o := range slices.Concat(repeated[Spec](f), repeated[Input](f), repeated[Output](f), repeated[NATS](f), repeated[S3Access](f),
		repeated[SFTP](f), repeated[Iceberg](f)) {
		if flag := "--" + o.Flag(); !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	return flags
}
