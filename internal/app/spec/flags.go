package spec

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/spf13/pflag"
)

// A Group is the options that have flags in one part of the Spec.
type Group struct {
	Title   string
	Options []Option
}

// Groups returns every option that has a flag. A flag that sets options of two
// parts is in both groups.
func Groups() []Group { return groups() }

// The titles of some groups.
const (
	StepsGroup     = "Steps, in the order given"
	OutputGroup    = "Output"
	OperationGroup = "State and operation"
	NATSGroup      = "NATS"
)

var groups = sync.OnceValue(func() []Group {
	return []Group{
		groupOf[Input]("Input"), groupOf[Step](StepsGroup), groupOf[Output](OutputGroup), groupOf[Spec](OperationGroup),
		groupOf[NATS](NATSGroup), groupOf[S3Access]("S3"), groupOf[SFTP]("SFTP"), groupOf[Iceberg]("Iceberg"),
	}
})

func groupOf[Part any](title string) Group {
	options := flagsOf[Part]()
	for i := range options {
		options[i].group = title
	}
	return Group{title, options}
}

func flagsOf[Part any]() []Option {
	return slices.DeleteFunc(optionsOf(reflect.TypeFor[Part]()), func(o Option) bool { return o.Flag() == "-" })
}

// Flags collects the flags of a command line, in order.
type Flags struct {
	set      *pflag.FlagSet
	files    []string
	settings []setting
}

type setting struct{ flag, text string }

// Register adds --config and the flags of the options that are wanted.
func (f *Flags) Register(set *pflag.FlagSet, wanted func(Option) bool) {
	f.set = set
	set.StringArrayVarP(&f.files, "config", "c", nil, "read pipelines from a YAML `FILE`, or a folder of them")
	for _, group := range Groups() {
		for _, o := range group.Options {
			if !wanted(o) || set.Lookup(o.Flag()) != nil {
				continue
			}
			flag := set.VarPF(flagValue{f, o}, o.Flag(), o.Shorthand(), o.Help())
			if o.Arg() == "" {
				flag.NoOptDefVal = "true"
			}
		}
	}
}

// Declares reports whether a flag, which may be nil, is that of an Option.
func Declares(flag *pflag.Flag) bool {
	if flag == nil {
		return false
	}
	_, ok := flag.Value.(flagValue)
	return ok
}

// Shorthand returns the one-letter name of the option's flag, or "".
func (o Option) Shorthand() string {
	if o.key() == "to" {
		return "o"
	}
	return ""
}

// A flagValue only records what it is given. SpecOf checks it later, because pflag's
// own errors would quote a value that may be secret.
type flagValue struct {
	flags  *Flags
	option Option
}

func (v flagValue) String() string { return "" }
func (v flagValue) Type() string   { return v.option.Arg() }

func (v flagValue) Set(text string) error {
	v.flags.settings = append(v.flags.settings, setting{v.option.Flag(), text})
	return nil
}

// validName reports whether a name can be that of a directory.
func validName(name string) bool {
	return name[0] != '.' && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.- ", r)
	})
}

// SpecOf returns the pipeline that a YAML file, the flags and the environment
// describe. file may be "". Inputs, -o and other flags replace what the file says,
// except that steps are added after the file's.
func (f *Flags) SpecOf(file string, inputs []string) (*Spec, error) {
	for _, given := range f.settings {
		if name, ok := strings.CutPrefix(given.text, "--"); ok && f.set.Lookup(name) != nil {
			return nil, fmt.Errorf("--%s needs a value before --%s", given.flag, name)
		}
	}
	if err := f.checkRepeats(); err != nil {
		return nil, err
	}
	s := new(Spec)
	if file != "" {
		if err := s.load(file); err != nil {
			return nil, err
		}
	}
	if len(inputs) > 0 {
		s.Input.Paths = nil
	}
	for _, list := range inputs {
		s.Input.Paths = append(s.Input.Paths, inputRelativeTo(".", list))
	}
	for _, o := range flagsOf[NATS]() {
		if text := os.Getenv(o.Env()); text != "" && o.in(&s.NATS).IsZero() {
			o.in(&s.NATS).SetString(text)
		}
	}
	err := cmp.Or(setAll(f, s), setAll(f, &s.Input), setAll(f, &s.NATS), setAll(f, &s.S3), setAll(f, &s.SFTP), setAll(f, &s.Iceberg),
		f.addSteps(s), f.setOutputs(s))
	s.passTimesOn()
	s.Input.After = afterRelativeTo(".", s.Input.After)
	err = cmp.Or(err, s.shareInputOptions())
	s.Name = cmp.Or(s.Name, "default")
	if slices.ContainsFunc(f.settings, func(given setting) bool { return given.flag == "state" }) && f.Several() {
		s.State = stateBelow(s.State, s.Name)
	}
	if err == nil && !validName(s.Name) {
		err = fmt.Errorf("the name %q must have only letters, digits, spaces and _ . -, and no dot first: choose another with --name", s.Name)
	}
	return s, err
}

// each calls apply for every flag that was given for one of the options, in order.
func (f *Flags) each(options []Option, apply func(Option, string) error) error {
	for _, given := range f.settings {
		if i := slices.IndexFunc(options, func(o Option) bool { return o.Flag() == given.flag }); i >= 0 {
			if err := apply(options[i], options[i].relativeTo(".", given.text)); err != nil {
				return fmt.Errorf("--%s %w", given.flag, err)
			}
		}
	}
	return nil
}

// setAll applies the flags of one part. A flag replaces what the YAML file gave, even a list.
func setAll[Part any](f *Flags, part *Part) error {
	replaced := map[string]bool{}
	return f.each(flagsOf[Part](), func(o Option, text string) error {
		if !replaced[o.key()] {
			o.in(part).SetZero()
			replaced[o.key()] = true
		}
		return o.set(part, text)
	})
}

// addSteps adds the steps of the flags after those of the YAML file. If the first of them lacks
// its main option, as a lone --lateness does, it completes the file's last step.
func (f *Flags) addSteps(s *Spec) error {
	addTo := func(s *Spec, closed int) error {
		return f.each(flagsOf[Step](), func(o Option, text string) error { return s.addToSteps(o, text, "", closed) })
	}
	var alone Spec
	if err := addTo(&alone, 0); err != nil || len(alone.Steps) == 0 {
		return err
	}
	if alone.Steps[0].hasMainOption() {
		return addTo(s, len(s.Steps))
	}
	return addTo(s, 0)
}

// setOutputs applies -o, and then the other output flags.
func (f *Flags) setOutputs(s *Spec) error {
	options := flagsOf[Output]()
	var named []Output
	err := f.each(options[:1], func(to Option, text string) error {
		named = append(named, Output{})
		return to.set(&named[len(named)-1], text)
	})
	if named != nil {
		s.Outputs = named
	} else if s.Outputs == nil {
		s.Outputs = []Output{{To: "-"}}
	}
	return cmp.Or(err, f.each(options[1:], func(o Option, text string) error { return s.setOutputOption(o, text) }))
}

// setOutputOption gives an option to the outputs that it suits. A format that suits none goes
// to all of them, so that compiling says what is wrong with it.
func (s *Spec) setOutputOption(o Option, text string) error {
	var fitting, suited []*Output
	for i := range s.Outputs {
		output := &s.Outputs[i]
		if o.fits(*output) != nil {
			continue
		}
		fitting = append(fitting, output)
		if o.key() != "format" || canHaveFormat(output.To, strings.ToLower(text)) {
			suited = append(suited, output)
		}
	}
	if fitting == nil && o.key() != "on-gap" { // --on-gap may be meant for an input
		return o.fits(s.Outputs[0])
	}
	if suited == nil {
		suited = fitting
	}
	for _, output := range suited {
		if err := o.set(output, text); err != nil {
			return err
		}
	}
	return nil
}

// canHaveFormat reports whether a destination can be written in a format.
func canHaveFormat(to, format string) bool {
	switch {
	case Scheme(to) == "iceberg":
		return format == "parquet"
	case KindOf(to) == Subject:
		return !slices.Contains([]string{"parquet", "table", "spreadsheet", Delta}, format)
	}
	return format != Delta || KindOf(to) != Stdout
}
