package filesink

import (
	"context"
	"strings"
	"sync"
)

// heldPrefix starts the keys of the parts that have ended and are kept out of sight.
const heldPrefix = "held/"

// A DeferredPublish makes an output that several runs write, each with its own lane
// of one state, appear only when all of them are done. The caller runs the pipeline
// once for each Phase and lane.
type DeferredPublish struct {
	Phase Phase
	// Released is filled by the runs that Release, and listed by the one that Completes.
	Released *Released
}

// A Phase is what one run does for a DeferredPublish. Each may be repeated.
type Phase uint8

const (
	// Hold writes parts, and keeps them out of sight.
	Hold Phase = iota
	// Release publishes the parts that the run's lane holds.
	Release
	// Complete writes the Success file, once every lane has been released.
	Complete
)

// Released gathers the parts that are visible, by output. The zero value is empty.
type Released struct {
	mu    sync.Mutex
	parts map[string][]Entry
	files map[string]any // for a table, a slice of its kind of file
}

func addFiles[F any](r *Released, output string, files []F) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files == nil {
		r.files = map[string]any{}
	}
	earlier, _ := r.files[output].([]F)
	r.files[output] = append(earlier, files...)
}

func releasedFiles[F any](r *Released, output string) []F {
	r.mu.Lock()
	defer r.mu.Unlock()
	files, _ := r.files[output].([]F)
	return files
}

func (r *Released) add(output string, entry Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts == nil {
		r.parts = map[string][]Entry{}
	}
	r.parts[output] = append(r.parts[output], entry)
}

func (r *Released) of(output string) []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.parts[output]
}

// hold saves ended parts in the stage's table, where they would otherwise be in an intent.
func (s *sink[R]) hold(commit commit[R]) error {
	for _, part := range commit.Parts {
		if err := saveJSON(s.stage, heldPrefix+openKey(part.Name), part); err != nil {
			return err
		}
	}
	return saveJSON(s.stage, historyKey, history{Begun: commit.Begun, Pending: true})
}

// runPhase does the work of a deferred run's phase before anything is read, and
// returns the parts that stay held.
func (s *sink[R]) runPhase(ctx context.Context) (held []partRef[R], err error) {
	if s.Deferred == nil {
		return nil, nil
	}
	if s.Deferred.Phase == Complete {
		released := s.Deferred.Released.of(s.Path)
		if released == nil && s.OmitEmpty {
			return nil, nil
		}
		return nil, s.destination.Publish(ctx, commit[R]{success: encodeManifest(released)})
	}
	err = s.stage.Scan(ctx, func(key string, value []byte) error {
		if !strings.HasPrefix(key, heldPrefix) {
			return nil
		}
		held = append(held, partRef[R]{})
		return loadJSON(value, &held[len(held)-1])
	})
	if err != nil || s.Deferred.Phase == Hold || held == nil {
		return held, err
	}
	for _, part := range held {
		s.Deferred.Released.add(s.Path, part.Entry)
	}
	if err := s.destination.Publish(ctx, commit[R]{Parts: held, Begun: s.begun, deferred: true}); err != nil {
		return nil, err
	}
	s.countVisible(held)
	return nil, nil
}
