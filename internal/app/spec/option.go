package spec

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// An Option is a tagged field of the Spec or of one of its parts.
type Option struct {
	field       *reflect.StructField
	flag, group string
}

// knownOptions caches the options of each part by its type, because finding them again slows the command's start.
var knownOptions sync.Map

// optionsOf returns the options of a part. The caller may change the slice.
func optionsOf(part reflect.Type) []Option {
	options, known := knownOptions.Load(part)
	if !known {
		options = findOptions(part)
		knownOptions.Store(part, options)
	}
	return slices.Clone(options.([]Option))
}

func findOptions(part reflect.Type) (options []Option) {
	for _, field := range reflect.VisibleFields(part) {
		if field.Tag.Get("yaml") != "" {
			o := Option{field: &field, flag: "-"}
			if o.part() == nil {
				o.flag = cmp.Or(field.Tag.Get("flag"), o.key())
			}
			options = append(options, o)
		}
	}
	return options
}

func (o Option) key() string { return o.field.Tag.Get("yaml") }

func keysOf(options []Option) (keys []string) {
	for _, o := range options {
		keys = append(keys, o.key())
	}
	return keys
}

// Flag returns the name of the option's flag, or "-" if it has none.
func (o Option) Flag() string { return o.flag }

// Group returns the title of the Group that the option was taken from.
func (o Option) Group() string { return o.group }

// Arg returns the placeholder for the option's value in the help, or "" if it takes none.
func (o Option) Arg() string { return o.field.Tag.Get("arg") }

// Help says what the option does.
func (o Option) Help() string { return o.field.Tag.Get("help") }

// Env returns the environment variable that gives the option's default, or "".
func (o Option) Env() string { return o.field.Tag.Get("env") }

// Choices returns the values that the option may have, or nil if it is free.
func (o Option) Choices() []string { return o.list("enum") }

// Rare reports whether the option is left out of a command's help.
func (o Option) Rare() bool { return o.is("rare") }

func (o Option) is(what string) bool {
	return slices.Contains(strings.Fields(o.field.Tag.Get("is")), what)
}

func (o Option) list(tag string) []string {
	if text := o.field.Tag.Get(tag); text != "" {
		return strings.Split(text, "|")
	}
	return nil
}

// relativeTo returns the option's value with any paths in it, which are relative to dir,
// made relative to the working directory.
func (o Option) relativeTo(dir, text string) string {
	switch {
	case o.is("input"):
		return inputRelativeTo(dir, text)
	case o.is("path"):
		return relativeTo(dir, text)
	}
	return text
}

// part returns the struct that the option holds one or several of, or nil for a plain value.
func (o Option) part() reflect.Type {
	t := o.field.Type
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return nil
	}
	return t
}

// in returns the option's field, given a pointer to its struct.
func (o Option) in(owner any) reflect.Value {
	return reflect.ValueOf(owner).Elem().FieldByIndex(o.field.Index)
}

// set reads text into the option's field, or appends it to a slice. The error
// is worded to follow the option's name.
func (o Option) set(owner any, text string) (err error) {
	if text == "" {
		return errors.New("needs a value")
	}
	if choices := o.Choices(); choices != nil {
		if !slices.Contains(choices, strings.ToLower(text)) {
			return fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
		}
		text = strings.ToLower(text)
	}
	switch value := o.in(owner); target := value.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
	case *[]string:
		*target = append(*target, text)
	case *bool:
		*target, err = strconv.ParseBool(text)
		if err != nil {
			err = errors.New("is neither true nor false")
		}
	case *int:
		*target, err = strconv.Atoi(text)
		if err != nil || *target < 0 {
			err = errors.New("is not a whole number from 0 up")
		}
	default:
		value.SetString(text)
	}
	if err != nil {
		return fmt.Errorf("%q %w", text, err)
	}
	return nil
}

// fits returns an error, worded like set's, unless the option applies to the output.
func (o Option) fits(output Output) error {
	if kinds := o.list("for"); kinds != nil && !slices.Contains(kinds, string(KindOf(output.To))) {
		return fmt.Errorf("is only for these outputs: %s", strings.Join(kinds, ", "))
	}
	return nil
}

// String returns the step as flags. It is saved with a stateful step, so its form must not change.
func (s Step) String() string {
	var words []string
	for _, o := range optionsOf(reflect.TypeFor[Step]()) {
		if value := o.in(&s); !value.IsZero() || o.key() == s.Kind {
			text := fmt.Sprint(value)
			if strings.ContainsAny(text, " \"'()<>|&*?$;\\") {
				text = "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
			}
			words = append(words, "--"+o.key(), text)
		}
	}
	return strings.Join(words, " ")
}
