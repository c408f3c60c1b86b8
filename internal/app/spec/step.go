package spec

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/query/expr"
)

// A Step is one thing that is done to records.
type Step struct {
	// Kind is the key of the step's main option. Only that option and those that
	// are "of" it are set.
	Kind string
	// Place is FILE:LINE:COLUMN for a step from a YAML file.
	Place string

	Where   string `yaml:"where" arg:"EXPR" help:"keep the records for which EXPR holds"`
	Require string `yaml:"require" arg:"EXPR" is:"rare" help:"make a bad record of each for which EXPR does not hold"`
	Set     List   `yaml:"set" arg:"'A = EXPR, …'" help:"add or replace fields"`
	Select  List   `yaml:"select" arg:"'A, B = EXPR'" help:"choose fields"`
	Drop    List   `yaml:"drop" arg:"A,B" help:"remove fields"`
	Explode List   `yaml:"explode" arg:"'A = EXPR'" help:"make a record of each element of a list"`
	Parse   string `yaml:"parse" arg:"HOW" help:"split line: json|csv|logfmt|syslog|cri|alb|…|REGEX"`

	Lookup     string `yaml:"lookup" arg:"FILE" is:"path" help:"add the columns of a small table, matched --on a key"`
	Join       string `yaml:"join" arg:"INPUT" is:"input" help:"pair with another stream --on a key, --as a field"`
	As         string `yaml:"as" of:"join" arg:"NAME" is:"rare" help:"the field that holds the other record of a --join"`
	On         List   `yaml:"on" of:"lookup|join" arg:"KEY" is:"rare" help:"the key of --lookup or --join: 'theirs = ours'"`
	Keep       string `yaml:"keep" of:"join" arg:"WHICH" enum:"matched|all|unmatched" is:"rare" help:"an inner, left or anti --join"`
	JoinFormat string `yaml:"join-format" of:"join" arg:"FORMAT" enum:"lines|files|csv|tsv|jsonl|parquet" is:"rare" help:"that of the --join, if not by extension"`

	GroupBy     List     `yaml:"group-by" of:"agg" arg:"A,B" help:"the keys of --agg"`
	Agg         List     `yaml:"agg" arg:"'N = count(), …'" help:"also sum, avg, min, max, percentile and others"`
	Window      string   `yaml:"window" of:"agg" arg:"SIZE[/SLIDE]" help:"aggregate by windows, such as 1m, of a --time"`
	Session     Duration `yaml:"session" of:"agg" arg:"GAP" is:"rare" help:"aggregate by windows that last until such a gap"`
	Time        string   `yaml:"time" of:"agg|join|distinct" arg:"EXPR" is:"rare" help:"a record's event time"`
	Lateness    Duration `yaml:"lateness" of:"agg|join" arg:"DURATION" is:"rare" help:"how long a result waits for late records"`
	Idle        Duration `yaml:"idle" of:"agg|join" arg:"DURATION" is:"rare" help:"quiet time after which event time moves on"`
	Late        string   `yaml:"late" of:"agg|join" arg:"ACTION" enum:"revise|reject" is:"rare" help:"for a record whose result is already written"`
	KeepWindows Duration `yaml:"keep-windows" of:"agg|join|distinct" arg:"DURATION" is:"rare" help:"how far behind event time a record still counts (7d)"`

	Top int  `yaml:"top" arg:"N" help:"keep the first N records --by an order, --per key"`
	By  List `yaml:"by" of:"top" arg:"-A,B" is:"rare" help:"the order of --top, - for descending"`
	Per List `yaml:"per" of:"top" arg:"A,B" is:"rare" help:"the keys of --top"`

	Distinct List `yaml:"distinct" arg:"A,B" help:"keep the first record of each key"`
	Within   Span `yaml:"within" of:"distinct|join" arg:"DURATION" is:"rare" help:"how far --distinct or --join looks in time"`
	Sort     List `yaml:"sort" arg:"-A,B" help:"order the records, - for descending (replay only)"`
	Limit    int  `yaml:"limit" arg:"N" help:"stop after N records"`

	given []string
	// kinds are those that have all the given options. Kind is the first.
	kinds []string
}

// kinds returns the kinds of step that have the option.
func (o Option) kinds() []string {
	if kinds := o.list("of"); kinds != nil {
		return kinds
	}
	return []string{o.key()}
}

// hasMainOption reports whether the option that the step's kind is named after was given.
func (s *Step) hasMainOption() bool { return slices.Contains(s.given, s.Kind) }

// kindsWith returns the kinds that the step can be of if it takes the option too.
func (s *Step) kindsWith(o Option) []string {
	if slices.Contains(s.given, o.key()) {
		return nil
	}
	return slices.DeleteFunc(o.kinds(), func(kind string) bool { return !slices.Contains(s.kinds, kind) })
}

// addToSteps sets an option of a step. It goes into the last step if that can take
// it and is not among the first closed ones, and otherwise starts a new step.
func (s *Spec) addToSteps(o Option, text, place string, closed int) error {
	if len(s.Steps) == closed || len(s.Steps[len(s.Steps)-1].kindsWith(o)) == 0 {
		s.Steps = append(s.Steps, Step{Place: place, kinds: o.kinds()})
	}
	step := &s.Steps[len(s.Steps)-1]
	step.kinds = step.kindsWith(o)
	step.Kind, step.given = step.kinds[0], append(step.given, o.key())
	return o.set(step, text)
}

// passTimesOn gives a --time that stands between a --distinct and a window to the window,
// if that has none of its own.
func (s *Spec) passTimesOn() {
	for i := 1; i < len(s.Steps); i++ {
		before, step := &s.Steps[i-1], &s.Steps[i]
		between := before.Kind == "distinct" && before.given[len(before.given)-1] == "time" && (before.Place == "" || before.Within == Span{})
		if between && step.Time == "" && (step.Window != "" || step.Session != Duration{}) {
			step.Time, before.Time = before.Time, ""
		}
	}
}

// A Span is a range of time around a moment, with both ends included.
type Span struct {
	From, To time.Duration
	// Ends says that both ends were given. Otherwise From is -To.
	Ends  bool
	given bool
}

// UnmarshalText reads a duration such as 1h, or two ends such as -5m..1h.
func (s *Span) UnmarshalText(text []byte) error {
	from, to, ends := strings.Cut(string(text), "..")
	if !ends {
		from, to = "-"+from, from
	}
	first, firstErr := signedDuration(from)
	last, lastErr := signedDuration(to)
	if firstErr != nil || lastErr != nil || first > last {
		return errors.New("is neither a duration, such as 30s or 7d, nor a range from earlier to later, such as -5m..1h")
	}
	*s = Span{first, last, ends, true}
	return nil
}

func signedDuration(text string) (time.Duration, error) {
	text, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	duration, err := expr.ParseDuration(text)
	if negative {
		duration = -duration
	}
	return duration, err
}

// String returns the span as UnmarshalText reads it.
func (s Span) String() string {
	if s.Ends {
		return s.From.String() + ".." + s.To.String()
	}
	return s.To.String()
}
