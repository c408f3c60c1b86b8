package steps

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
)

// Limit passes on the first n records, counted over all runs with the same state, and then
// stops the sources. Bad records that come after those are not reported.
func Limit(n int) (Step, error) {
	if n < 0 {
		return Step{}, errors.New("a limit must not be negative")
	}
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		l := &limiter{in: in.Branch(), stage: stage, limit: n}
		l.journal = newJournal(stage, func(r *varint.Reader) { l.taken = int(r.Uint()) }, func() error {
			l.saved = l.taken
			if l.taken > 0 && l.taken >= n {
				l.in.Enough()
			}
			return nil
		})
		return flow.Serial(l.in, l.step)
	}
	return Step{apply, plan.Step{Reads: plan.Reads{Others: plan.PassesOthers}, Limits: true, State: plan.Count}}, nil
}

// A limiter is the state of a Limit step.
type limiter struct {
	in      record.Stream
	stage   *flow.Stage
	journal *journal
	limit   int
	taken   int  // how many records have been passed on
	saved   int  // the value of taken in the journal
	started bool // a block has been passed on
}

func (l *limiter) step(_ context.Context, in, out *flow.Batch[record.Block]) error {
	var last flow.Origin
	before := l.taken
	for _, block := range in.Items {
		if l.taken >= l.limit && l.started {
			break
		}
		// Even a limit of 0 passes one block on, so that the output gets its header.
		l.started = true
		block.Rows = block.Rows[:min(len(block.Rows), max(l.limit-l.taken, 0))]
		if len(block.Rows) > 0 {
			last = block.Origin(block.Rows[len(block.Rows)-1])
		}
		out.Items, l.taken = append(out.Items, block), l.taken+len(block.Rows)
	}
	l.stage.Stats.Records.Add(int64(l.taken - before))
	if l.taken >= l.limit {
		l.in.Enough()
		out.Rejects = slices.DeleteFunc(out.Rejects, func(reject flow.Reject) bool {
			return l.taken == before || last.Before(reject.Origin)
		})
	}
	if in.Barrier != nil && l.taken != l.saved {
		l.saved = l.taken
		l.journal.save(true, func(bool) {
			l.journal.add(func(dst []byte) []byte { return binary.AppendUvarint(dst, uint64(l.taken)) })
		})
	}
	return nil
}
