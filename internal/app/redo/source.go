package redo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
)

// An Input is one place at which records enter the pipeline.
type Input struct {
	// Name is "" for the only input of a pipeline that names none.
	Name    string
	Decoder *decode.Decoder
	// Watch says that it may go on for ever.
	Watch bool
	// Recall, unless nil, loads what its file source remembers.
	Recall func(context.Context) (*filesource.Recall, error)
}

// Into adds an input's rejects to its records, whenever they are requested.
func (r *Redo) Into(records record.Stream, input Input) record.Stream {
	if r == nil {
		return records
	}
	s := &source{Input: input, redo: r}
	r.sources = append(r.sources, s)
	again := flow.From(records.Pipeline().Stage(strings.TrimSpace(stageID+" of "+input.Name)), s)
	return flow.Merge(enter(records, input.Name), flow.Apply(again, s.newDecodeStep))
}

// A source emits the rejects of one input. The first source also takes those of no input.
type source struct {
	Input
	redo    *Redo
	recall  *filesource.Recall
	reached int // it has emitted all rejects of the rounds before; guarded by the Redo's lock
}

// A due reject is sent again, unless it has an obstacle.
type due struct {
	flow.Reject
	obstacle string
}

func (s *source) Endless() bool { return s.Watch }

func (s *source) Read(ctx context.Context, position []byte, out *flow.Emitter[due]) error {
	var last place
	if position != nil {
		if err := json.Unmarshal(position, &last); err != nil {
			return err
		}
	}
	r := s.redo
	var begun rounds
	r.update(func() { begun, s.reached = r.rounds, r.rounds.Finished })
	round := begun.Finished
	if round < begun.Current { // an earlier run has left a request unfinished
		var err error
		round, err = s.runRound(ctx, begun.Current, &last, out)
		if err != nil {
			return err
		}
	}
	for {
		err := out.CaughtUp()
		if err != nil || !s.Watch {
			return err
		}
		round, err = s.runRound(ctx, round+1, &last, out)
		if err != nil {
			return err
		}
	}
}

// runRound waits until a round has begun, and emits the rejects that are due. It returns the
// newest round that has begun, which may be a later one.
func (s *source) runRound(ctx context.Context, wanted int, last *place, out *flow.Emitter[due]) (round int, err error) {
	r := s.redo
	var from int
	err = r.await(ctx, func() bool {
		from, round = s.reached, r.visible
		return round >= wanted
	})
	if err != nil {
		return 0, err
	}
	switch err := s.send(ctx, from, round, last, out); {
	case err == nil:
		r.update(func() { s.reached = round })
		r.stage.CheckpointBy(time.Now())
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case !s.Watch:
		return 0, fmt.Errorf("redo --rejects: %w", err)
	default:
		r.stage.Log().Error("cannot read the rejects; ask again with streamer redo --rejects", zap.Error(err))
		r.update(func() { r.failure = err })
	}
	return round, nil
}

// send emits the rejects after last, of the rounds in [from, to).
func (s *source) send(ctx context.Context, from, to int, last *place, out *flow.Emitter[due]) error {
	r := s.redo
	state := r.stage.Pipeline().Store().Owner().ID
	defer func() { s.recall = nil }()
	return r.store.read(ctx, func(rejects []stored) error {
		var batch flow.Batch[due]
		var counts Result
		reached := *last
		for _, reject := range rejects {
			t := reject.Trail
			isNote := reject.WholeFile || len(reject.Record) == 0
			if isNote || t.State != "" && t.State != state || t.Round < from || t.Round >= to || !reject.at.after(reached) || r.sourceOf(t.Input) != s {
				continue
			}
			next := due{Reject: reject.Reject}
			if t.State == "" {
				if err := s.completeOld(ctx, &next); err != nil {
					return err
				}
			}
			if next.obstacle == "" {
				next.obstacle = s.obstacle(next.Trail)
			}
			if next.File != nil {
				next.File.Order, next.File.Redone = r.stage.Pipeline().NextFileOrder(), true
			}
			if next.obstacle == "" {
				counts.Sent++
			} else {
				counts.Left++
			}
			batch.Items, reached = append(batch.Items, next), reject.at
		}
		if len(batch.Items) == 0 {
			return nil
		}
		position, _ := json.Marshal(reached) // it has only numbers and text
		if err := out.Emit(batch, position); err != nil {
			return err
		}
		*last = reached
		r.update(func() { r.result.Sent, r.result.Left = r.result.Sent+counts.Sent, r.result.Left+counts.Left })
		return nil
	})
}

func (r *Redo) sourceOf(input string) *source {
	return r.sources[max(0, slices.IndexFunc(r.sources, func(s *source) bool { return s.Name == input }))]
}

// obstacle says why a record with a trail cannot be sent again by itself, or returns "".
func (s *source) obstacle(t flow.Trail) string {
	switch {
	case t.Dialect == "":
		return "it is no whole record as it was read, or a step with state has taken it in"
	case t.Input != s.Name:
		return "the pipeline no longer has its input"
	case t.Output != "" && !slices.Contains(s.redo.outputs, t.Output):
		return "the pipeline no longer has the output that rejected it"
	case len(t.Elements) > s.redo.repeats:
		return "the pipeline no longer has the step that made several records of it"
	}
	return ""
}

// completeOld finds the trail of a reject that the first release has written, which has none.
func (s *source) completeOld(ctx context.Context, old *due) (err error) {
	r, cause := s.redo, old.Cause.Error()
	switch {
	case old.File == nil || strings.Contains(cause, "--max-record") || strings.Contains(cause, "its remainder"):
		return nil
	case r.remembers || r.repeats > 0 || len(r.outputs) > 1 || s.Name != "":
		old.obstacle = "an earlier version has written it, which did not note how far the record had come"
		return nil
	}
	if s.recall == nil && s.Recall != nil {
		s.recall, err = s.Recall(ctx)
		if err != nil {
			return err
		}
	}
	if s.recall != nil {
		old.Trail.Dialect = s.recall.Dialect(old.File)
	}
	if old.Trail.Dialect == "" && s.Decoder.FormatOf(old.File) == format.JSONLines {
		old.Trail.Dialect = (&format.Dialect{Grammar: format.Grammar{Format: format.JSONLines}}).Encode()
	}
	if old.Trail.Dialect == "" {
		old.obstacle = "an earlier version has written it, and the state no longer has its file's header"
	}
	old.Trail.Unread = strings.Contains(cause, "cut off") || strings.Contains(cause, "a footer")
	return nil
}

const leftBecause = "; redo --rejects cannot send it by itself, since "

func (s *source) newDecodeStep() flow.Step[due, record.Block] {
	reader := s.Decoder.NewRereader()
	return func(_ context.Context, in *flow.Batch[due], out *flow.Batch[record.Block]) error {
		reader.Reset()
		for _, next := range in.Items {
			if next.obstacle != "" {
				if cause := next.Cause.Error(); !strings.Contains(cause, leftBecause) {
					next.Cause = errors.New(cause + leftBecause + next.obstacle + ": use redo --files")
				}
				out.Rejects = append(out.Rejects, next.Reject)
				continue
			}
			earlier, blocks, rejects := next.Trail, len(out.Items), len(out.Rejects)
			reader.Reread(next.Reject, out)
			note := func(t *flow.Trail) { t.Input, t.Earlier = s.Name, &earlier }
			for i := blocks; i < len(out.Items); i++ {
				trace(&out.Items[i], note)
			}
			for i := rejects; i < len(out.Rejects); i++ {
				note(&out.Rejects[i].Trail)
			}
		}
		return nil
	}
}
