package job

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/format/encode"
)

// MustRepeat reports whether a job has ended without output because it must be built and run again.
func MustRepeat(err error) bool { return errors.Is(err, encode.ErrWidened) }

// canRepeat reports whether a job can be given up at the end of its input and run again: its
// inputs are still there, and nobody has seen its output.
func (p *Program) canRepeat() bool {
	paths, subjects := p.allSources()
	places := slices.Concat(paths, subjects)
	for _, s := range p.allSteps() {
		places = append(places, s.Lookup)
	}
	for _, list := range places {
		places = append(places, spec.Items(list)...)
	}
	for _, o := range p.spec.Outputs {
		places = append(places, o.To)
	}
	return p.atomic() && p.spec.Cluster == "" && len(p.spec.Outputs) > 0 && !slices.ContainsFunc(append(places, p.spec.Rejects), p.isStream)
}

// isStream reports whether a path or URL is that of messages, a pipe or a device.
func (p *Program) isStream(url string) bool {
	if url == "" {
		return false
	}
	at, err := p.locate("read", strings.TrimSpace(url))
	if err != nil || at.standard || at.shape == flow.Messages {
		return true
	}
	info, err := os.Stat(at.path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}
