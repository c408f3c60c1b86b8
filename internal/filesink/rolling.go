package filesink

import (
	"context"
	"sync/atomic"
)

// A rolling destination is a claimed folder to which parts are added one by one. It
// is the same policy for every store: only its publisher and its claim's record differ.
type rolling[R any] struct {
	*run
	claim claim
	parts publisher[R]

	// recovered says that what earlier runs left has been published, so that any
	// further commit is this run's own.
	recovered bool
	// used says that the lane has written to the output, in this run or before.
	used bool
	// unpublished counts the parts that are begun and not yet visible.
	unpublished atomic.Int64
}

// A publisher hides and shows the parts of a rolling destination in one kind of store.
type publisher[R any] interface {
	drafter[R]
	// Sweep and Prepare are those of destination. untouched says that the lane has
	// never written to the store, so that a search there can be spared.
	Sweep(ctx context.Context, keep []partRef[R], untouched bool) error
	Prepare(ctx context.Context, commit commit[R]) error
	// Show makes the parts visible, durably, and in order within each folder.
	// repeated says that an earlier run may have shown some of them.
	Show(ctx context.Context, commit commit[R], repeated bool) error
	// Token identifies one writing of a part. The claim keeps the last one shown, so
	// that a repeated commit is recognised even if consumers have taken its parts.
	// It is empty if Show can tell that by itself.
	Token(ref R) string
	// Release frees the spools of parts that are visible.
	Release(ctx context.Context, parts []partRef[R]) error
	// WriteSuccess writes the Success file. It may be repeated with the same content.
	WriteSuccess(ctx context.Context, manifest []byte) error
	// Close frees what the run has left unfinished, and returns the context in which
	// the rest of the cleaning up must be done.
	Close() (context.Context, context.CancelFunc)
}

func newRolling[R any](r *run, record claimRecord, parts publisher[R]) *rolling[R] {
	return &rolling[R]{run: r, claim: claim{run: r, record: record}, parts: parts}
}

func (r *rolling[R]) Open(ctx context.Context, past history) error {
	r.used = past.Begun > 0
	if r.writer.Disk != nil {
		if err := r.writer.Disk.CheckWritable(r.root); err != nil {
			return err
		}
	}
	return r.claim.check(ctx, past)
}

// Sweep also claims the folder, so that a conflict shows before anything is read.
// Lane 0 always runs first, so the others can wait until they have a part.
func (r *rolling[R]) Sweep(ctx context.Context, keep []partRef[R]) error {
	r.recovered = true
	r.unpublished.Store(int64(len(keep)))
	untouched := !r.used && r.claim.phase == claimAbsent
	if err := r.parts.Sweep(ctx, keep, untouched); err != nil {
		return err
	}
	if r.writer.Disk != nil {
		if err := r.claim.rememberID(ctx); err != nil {
			return err
		}
	}
	if r.OmitEmpty || r.owner.Lane != 0 {
		return nil
	}
	return r.claim.take(ctx)
}

func (r *rolling[R]) Create(ctx context.Context, name string, seal sealFunc) (draft[R], error) {
	take := r.claim.take
	// An output of bad records may be cleared away whenever no part waits in it.
	if idle := r.unpublished.Add(1) == 1; idle && r.OmitEmpty {
		take = r.claim.retake
	}
	if err := take(ctx); err != nil {
		return nil, err
	}
	r.used = true
	return r.parts.Create(ctx, name, seal)
}

func (r *rolling[R]) Resume(ctx context.Context, part partRef[R], seal sealFunc) (R, error) {
	return r.parts.Resume(ctx, part, seal)
}

func (r *rolling[R]) Prepare(ctx context.Context, commit commit[R]) error {
	return r.parts.Prepare(ctx, commit)
}

// Publish advances the claim before it frees the spools, so that a repeat never
// needs a spool that is gone.
func (r *rolling[R]) Publish(ctx context.Context, commit commit[R]) error {
	if commit.success != nil {
		if err := r.claim.take(ctx); err != nil {
			return err
		}
		r.used = true
		return r.parts.WriteSuccess(ctx, commit.success)
	}
	done := progress{begun: commit.Begun, last: r.parts.Token(commit.Parts[len(commit.Parts)-1].Ref)}
	if done.last == "" || done.last != r.claim.published.last {
		if err := r.parts.Show(ctx, commit, !r.recovered); err != nil {
			return err
		}
		if err := r.claim.advance(ctx, done); err != nil {
			return err
		}
	}
	if err := r.parts.Release(ctx, commit.Parts); err != nil {
		return err
	}
	if r.recovered {
		r.unpublished.Add(-int64(len(commit.Parts)))
	}
	return nil
}

// Close gives up a claim that no later run needs: that of a run without state, of a
// state that has written nothing, or of a lane that lost the race for the folder.
func (r *rolling[R]) Close() error {
	ctx, cancel := r.parts.Close()
	defer cancel()
	unneeded := !r.durable || !r.used && r.owner.Lane == 0 || r.claim.phase == claimContested
	if unneeded && r.claim.phase != claimAbsent {
		_ = r.claim.record.remove(ctx) // a record that stays is named by the run that meets it
	}
	return nil
}
