package filesink

import (
	"context"
	"strings"
	"sync"
)

// heldPrefix starts the keys of the parts that have ended and are kept out of sight.
const heldPrefix = "held/"

// A Phase is what a run does for a Joint output.
type Phase uint8

const (
	// Hold writes parts, and keeps them out of sight.
	Hold Phase = iota
	// Release publishes the parts that the run's lane holds. It may be repeated.
	Release
	// Complete writes the Success file, once every lane has been released.
	Complete
)

// A Joint is one run's part in an output that the lanes of a cluster write, and
// that appears only when all of them are done.
type Joint struct {
	Phase Phase
	// Released is filled by Release, and listed by Complete.
	Released *Released
}

// Released gathers the parts that are visible, by output. The zero value is empty.
type Released struct {
	mu    sync.Mutex
	parts map[string][]Entry
}

func (r *Released) add(output string, entries ...Entry) []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts == nil {
		r.parts = map[string][]Entry{}
	}
	r.parts[output] = append(r.parts[output], entries...)
	return r.parts[output]
}

// hold saves ended parts in place of an intent.
func (s *sink[R]) hold(commit Commit[R]) error {
	for _, part := range commit.Parts {
		if err := put(s.stage, heldPrefix+openKey(part.Name), part); err != nil {
			return err
		}
	}
	return put(s.stage, pastKey, Past{Begun: commit.Begun, Pending: true})
}

// rejoin does the run's part before anything is read, and returns what stays held.
func (s *sink[R]) rejoin(ctx context.Context) (held []Part[R], err error) {
	if s.Joint == nil {
		return nil, nil
	}
	err = s.stage.Scan(ctx, func(key string, value []byte) error {
		if !strings.HasPrefix(key, heldPrefix) {
			return nil
		}
		held = append(held, Part[R]{})
		return decode(value, &held[len(held)-1])
	})
	switch {
	case err != nil || s.Joint.Phase == Hold:
		return held, err
	case s.Joint.Phase == Complete:
		var all Commit[R]
		for _, entry := range s.Joint.Released.add(s.Path) {
			all.Parts = append(all.Parts, Part[R]{Entry: entry})
		}
		if all.Parts == nil && s.OmitEmpty {
			return nil, nil
		}
		return nil, s.Destination.Publish(ctx, Commit[R]{Success: all.Manifest()})
	case held == nil:
		return nil, nil
	}
	for _, part := range held {
		s.Joint.Released.add(s.Path, part.Entry)
	}
	return nil, s.Destination.Publish(ctx, Commit[R]{Parts: held, Begun: s.begun, Held: true})
}
