package job

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/app/spec"
)

// shown returns the step as flags, without the credentials of a join's other side.
func (s step) shown() string {
	s.Join = Shown(s.Join)
	return s.String()
}

// mainText returns the options of a step as they were written, the main one without its flag.
func (s step) mainText() string {
	main := cmp.Or(s.Where, s.Require, s.Parse, s.Lookup, Shown(s.Join), string(cmp.Or(s.Set, s.Select, s.Drop, s.Explode, s.Agg, s.Distinct, s.Sort)))
	if count := max(s.Top, s.Limit); main == "" && (count > 0 || s.is("limit")) {
		main = strconv.Itoa(count)
	}
	return strings.TrimSpace(main + " " + strings.Join(spec.AsFlags(&s.Step, s.Kind), " "))
}

var textLiteral = regexp.MustCompile(quotedText)

// newLiteralMask returns what hides the quoted text of the program's expressions. That
// may be a key or a salt, and the status page has no authentication.
func (p *Program) newLiteralMask() *strings.Replacer {
	var texts, pairs []string
	for _, s := range p.allSteps() {
		texts = append(texts, s.mainText())
	}
	for _, o := range p.spec.Outputs {
		texts = append(texts, o.Where)
	}
	for _, text := range texts {
		for _, literal := range textLiteral.FindAllString(text, -1) {
			pairs = append(pairs, literal, `"…"`)
		}
	}
	return strings.NewReplacer(pairs...)
}

// Mask hides the quoted text of the program's expressions in a message.
func (p *Program) Mask(message string) string { return p.literalMask.Replace(message) }

func (s *Status) mask(mask func(string) string) {
	s.Failures, s.Run.Recent = slices.Clone(s.Failures), slices.Clone(s.Run.Recent)
	for i := range s.Failures {
		s.Failures[i].Cause = mask(s.Failures[i].Cause)
	}
	for i := range s.Run.Recent {
		s.Run.Recent[i].Cause = mask(s.Run.Recent[i].Cause)
	}
	for i := range s.Problems {
		s.Problems[i].Text = mask(s.Problems[i].Text)
	}
}
