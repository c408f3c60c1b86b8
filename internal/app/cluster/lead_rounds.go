package cluster

import (
	"context"
	"slices"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesource"
)

// A listing is what an input's assigner has found. The assigner waits until taken is closed.
type listing struct {
	input int
	filesource.Findings
	taken chan struct{}
}

// take adds a listing to its roster. Where event time matters, an input is not listed again until
// the round is complete, so that new files cannot keep it from ending.
func (l *leader) take(ctx context.Context, found listing) error {
	l.listed[found.input] = !found.Partial
	switch {
	case found.Partial:
		l.ahead = append(l.ahead, found.taken)
	case l.program.FollowsEventTime() && len(found.Changes) > 0:
		l.inRound = append(l.inRound, found.taken)
	default:
		close(found.taken)
	}
	return l.rosters[found.input].take(ctx, found.Findings)
}

// resume lets the assigners of some listings go on. It returns the emptied list.
func resume(listings []chan struct{}) []chan struct{} {
	for _, taken := range listings {
		close(taken)
	}
	return nil
}

// round returns the round of the items that are out, or 0 if event time does not matter.
func (l *leader) round() uint64 {
	if !l.program.FollowsEventTime() {
		return 0
	}
	return l.rosters[0].Rounds + 1
}

// resumeRounds repeats the end of the last round, which the last leader may have saved and not told.
// It then begins one, since what a new leader has not listed is a backlog.
func (l *leader) resumeRounds(ctx context.Context) error {
	if done := l.rosters[0].Rounds; done > 0 {
		if err := l.mark(ctx, done, done); err != nil {
			return err
		}
	}
	return l.beginRound(ctx)
}

// beginRound tells the partitions that there is a backlog, which holds event time back.
func (l *leader) beginRound(ctx context.Context) error {
	if l.begun || l.round() == 0 {
		return nil
	}
	l.begun = true
	return l.mark(ctx, l.round(), l.round()-1)
}

// endRound is called whenever no file waits and no item is out.
func (l *leader) endRound(ctx context.Context) error {
	l.inRound = resume(l.inRound)
	if !l.begun {
		return nil
	}
	first := l.rosters[0]
	first.Rounds, l.begun = first.Rounds+1, false
	if err := l.saveTotals(ctx); err != nil {
		return err
	}
	return l.mark(ctx, first.Rounds, first.Rounds)
}

// saveTotals saves the first roster's totals, whose Sealed and Rounds apply to all inputs.
func (l *leader) saveTotals(ctx context.Context) error {
	delta := checkpoint.Delta{}
	delta.Put(totalsTable, totalsKey, encode(l.rosters[0].totals))
	return l.store.Save(ctx, delta)
}

// mark tells the partitions that get records from files how far the readers are.
func (l *leader) mark(ctx context.Context, round, completed uint64) error {
	entries := map[int]entry{}
	for shuffle := range l.program.Shuffles() {
		if !slices.Contains(l.producersOf(shuffle), readers) {
			continue
		}
		for _, partition := range l.partitionsOf(shuffle) {
			entries[partition] = entry{Producer: readers, Round: round, Completed: completed}
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return l.shuffles.append(ctx, entries)
}

// drain ends the input of a replay's partitions, and waits until they have committed their results.
func (l *leader) drain(ctx context.Context) error {
	if err := l.mark(ctx, 0, ended); err != nil {
		return err
	}
	for _, lane := range l.partitions() {
		for !l.placer.isDrained(lane) {
			select {
			case message := <-l.reports:
				l.takeReport(message)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
