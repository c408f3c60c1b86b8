package job

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/redo"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
)

var errNoRejectsToRedo = errors.New("redo --rejects needs rejects that can be read back: give the pipeline a folder or a subject as --rejects")

// prepareRedo lets a job with state send its rejects again, if they can be read back.
func (j *Job) prepareRedo() {
	p := j.program
	switch {
	case !j.Pipeline.Durable() || p.spec.Cluster != "":
	case p.rejects != nil && p.rejects.shape == flow.Messages:
		j.redo = redo.New(j.Pipeline, redo.Store{Subject: nats.Input{URL: p.rejectsTo(), Connection: Connection(p.spec), OnGap: nats.Skip}})
	case p.rejects != nil && p.rejects.shape == flow.Parts:
		j.redo = redo.New(j.Pipeline, redo.Store{Folder: filesource.Input{Paths: []string{p.rejects.path}, Stores: p.stores, GiveUp: p.giveUp()}})
	}
}

// warnOfPendingRedo tells of a request that the job cannot serve. It stays in the state.
func (j *Job) warnOfPendingRedo(ctx context.Context) error {
	if j.redo != nil {
		return nil
	}
	pending, err := redo.Pending(ctx, j.Pipeline.Store())
	if pending {
		j.program.log.Warn(errNoRejectsToRedo.Error())
	}
	return err
}

// RedoRejects has the running job send its rejects through again, and waits until it has.
func (j *Job) RedoRejects(ctx context.Context) (redo.Result, error) {
	if j.redo == nil {
		return redo.Result{}, errNoRejectsToRedo
	}
	return j.redo.Request(ctx)
}

// afterSources adds what redo and why need to the records of some sources. first is the first
// of their stages. name is that of their input, or the flag of the join whose other side they are.
func (j *Job) afterSources(records record.Stream, name string, decoder *decode.Decoder, files filesource.Input, first *flow.Stage) record.Stream {
	if why := j.root().why; why != nil {
		return why.enter(records, j.program, name)
	}
	onlyStdin := len(j.program.subjects) == 0 && slices.Equal(files.Paths, []string{"-"})
	input := redo.Input{Name: name, Decoder: decoder, Watch: j.program.mode == Run && !onlyStdin}
	if len(files.Paths) > 0 {
		input.Recall = func(ctx context.Context) (*filesource.Recall, error) { return filesource.LoadRecall(ctx, first, files) }
	}
	return j.root().redo.Into(records, input)
}

// root returns the job of the whole pipeline.
func (j *Job) root() *Job { return cmp.Or(*flow.Shared[*Job](j.Pipeline), j) }

// applyStep adds a step, with what redo and why need around it.
func (j *Job) applyStep(in record.Stream, s step, stage *flow.Stage) record.Stream {
	apply := func(in record.Stream) record.Stream { return s.compiled.Apply(in, stage) }
	if why := j.root().why; why != nil {
		return why.follow(in, j.program, s, apply)
	}
	return j.root().redo.Step(in, stage.ID(), s.compiled.Step, apply)
}
