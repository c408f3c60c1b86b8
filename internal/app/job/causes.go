package job

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
)

const (
	maxCauses    = 5
	maxCauseSize = 400
)

// A Cause is why a record was rejected, with the last place where that happened.
type Cause struct {
	Text string `json:"text"`
	File string `json:"file"`
	Line int64  `json:"line"`
}

// noteCauses passes rejects on, and keeps their last few different causes if the program is observed.
func (p *Program) noteCauses(rejects flow.Stream[flow.Reject]) flow.Stream[flow.Reject] {
	if !p.observed {
		return rejects
	}
	return flow.Serial(rejects, func(_ context.Context, in, out *flow.Batch[flow.Reject]) error {
		out.Items, out.Origins = append(out.Items, in.Items...), append(out.Origins, in.Origins...)
		p.totals.mu.Lock()
		defer p.totals.mu.Unlock()
		for _, reject := range in.Items {
			text := p.literalMask.Replace(reject.Cause.Error())
			cause := Cause{Text: strings.Clone(text[:min(len(text), maxCauseSize)]), Line: reject.Line}
			if reject.File != nil {
				cause.File = reject.File.Path
			}
			others := slices.DeleteFunc(p.totals.ended.Causes, func(other Cause) bool { return other.Text == cause.Text })
			p.totals.ended.Causes = slices.Insert(others[:min(len(others), maxCauses-1)], 0, cause)
		}
		return nil
	})
}

// mainText returns the main option of a step, as it was written.
func (s step) mainText() string {
	return cmp.Or(s.Where, s.Require, s.Parse, s.Lookup, Shown(s.Join), string(cmp.Or(s.By, s.Set, s.Select, s.Drop, s.Explode, s.Agg, s.GroupBy, s.Distinct, s.Sort)))
}

var textLiteral = regexp.MustCompile(quotedText)

// newLiteralMask returns what hides the quoted text of the program's expressions. That
// may be a key or a salt, and the status page has no authentication.
func (p *Program) newLiteralMask() *strings.Replacer {
	var texts, pairs []string
	for _, s := range p.allSteps() {
		texts = append(texts, s.mainText(), string(s.GroupBy), string(s.Per), string(s.On), s.Time)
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
