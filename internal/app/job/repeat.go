package job

import (
	"errors"
	"os"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/encode"
)

// MustRepeat reports whether a job has ended without output because it must be built and run again.
func MustRepeat(err error) bool { return errors.Is(err, encode.ErrWidened) }

// canRepeat reports whether a job can be given up at the end of its input and run again: its
// inputs are still there, and nobody has seen its output.
func (p *Program) canRepeat() bool {
	places := slices.Clone(p.spec.Input.Paths)
	for _, s := range p.spec.Steps {
		places = append(places, s.Lookup, s.Join)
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
	if info, err := os.Stat(url); err == nil {
		return !info.Mode().IsRegular() && !info.IsDir()
	}
	at, err := p.locate("read", url)
	return err != nil || at.standard || at.shape == flow.Messages
}
