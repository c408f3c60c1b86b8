package extsort

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/stored"
	"github.com/streamer/streamer/internal/filesink/spool"
	"github.com/streamer/streamer/internal/state/spill"
)

const (
	// runPrefix, followed by its number, is where a run is saved in its stage's table.
	runPrefix = "run "
	// runVersion is the format of a savedRun and its pages.
	runVersion = 1
	// maxFanIn is the most runs that are read from disk at once. Each saved one is an open file.
	maxFanIn = 512
)

// A savedRun is a run in the store.
type savedRun struct {
	Version     int
	Pages       spool.Segment
	LargestPage int
}

// A runSet keeps the runs of a sort: in the store if checkpoints need them, else in memory
// while they fit, else in a temporary file.
type runSet[L any] struct {
	stage  *flow.Stage
	format Format[L]
	spool  *spool.Spool
	// list has the runs in the order of their input. The first saved of them are in a checkpoint.
	list  []*run[L]
	saved int

	mu       sync.Mutex
	account  spill.Account
	resident []*run[L]
	file     *spill.File // nil until the first run is spilled
	// largestPage is that of all runs on disk.
	largestPage int
}

func newRunSet[L any](stage *flow.Stage, format Format[L]) *runSet[L] {
	s := &runSet[L]{stage: stage, format: format, account: spill.Account{Stage: stage}, largestPage: pageBytes}
	stage.OnRecovered(func(ctx context.Context) error { return s.explain(s.restore(ctx)) })
	stage.OnClose(s.close)
	return s
}

func (s *runSet[L]) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the records that step %q sorts: %w", s.stage.ID(), err)
}

func (s *runSet[L]) memory() int { return s.stage.Pipeline().Memory().Share() }

func (s *runSet[L]) restore(ctx context.Context) error {
	s.spool = spill.NewSpool(s.stage)
	err := s.stage.Scan(ctx, func(key string, value []byte) error {
		var saved savedRun
		switch {
		case !strings.HasPrefix(key, runPrefix):
			return nil
		case key != runKey(len(s.list)) || json.Unmarshal(value, &saved) != nil:
			return checkpoint.ErrDamaged
		}
		s.list, s.saved = append(s.list, s.inStore(saved)), s.saved+1
		return stored.CheckVersion(saved.Version, runVersion)
	})
	if err != nil {
		return err
	}
	return s.spool.Sweep(ctx, s.segments()...)
}

func runKey(number int) string { return fmt.Sprintf("%s%016x", runPrefix, number) }

func (s *runSet[L]) segments() (segments []spool.Segment) {
	for _, r := range s.list {
		if r.saved != nil {
			segments = append(segments, r.saved.Pages)
		}
	}
	return segments
}

func (s *runSet[L]) inStore(saved savedRun) *run[L] {
	s.notePage(saved.LargestPage)
	return &run[L]{saved: &saved, open: func(ctx context.Context) (io.ReadCloser, error) { return s.spool.Open(ctx, saved.Pages) }}
}

func (s *runSet[L]) notePage(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.largestPage = max(s.largestPage, bytes)
}

// add returns a run of sorted items, which it copies. saves says that a checkpoint will need it.
// Several goroutines may call it at once.
func (s *runSet[L]) add(ctx context.Context, items L, saves bool) (*run[L], error) {
	if saves {
		r, err := s.store(ctx, items)
		return r, disk.Advise(err)
	}
	r, size := new(run[L]), s.format.Size(items)
	if !s.format.Storable() {
		r.items = s.format.Append(r.items, items)
		return r, s.stage.Hold(int64(size))
	}
	s.mu.Lock()
	s.account.Add(size)
	// Once some runs are on disk, the others are not worth the memory that later steps could use.
	if s.file == nil && !s.account.Crowded() {
		s.mu.Unlock()
		r.items = s.format.Append(r.items, items)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.resident = append(s.resident, r)
		return r, nil
	}
	earlier := s.resident
	s.resident = nil
	s.account.Set(0)
	s.mu.Unlock()
	for _, old := range earlier {
		if err := s.spill(old, old.items); err != nil {
			return nil, err
		}
	}
	return r, s.spill(r, items)
}

func (s *runSet[L]) store(ctx context.Context, items L) (*run[L], error) {
	w := s.spool.NewWriter(ctx)
	largest, err := writePages(s.format, w, items)
	if err != nil {
		w.Abandon()
		return nil, err
	}
	pages, err := w.Seal()
	return s.inStore(savedRun{runVersion, pages, largest}), err
}

// spill writes items to the temporary file, as the whole of a run.
func (s *runSet[L]) spill(r *run[L], items L) error {
	w := &fileRun[L]{set: s}
	*r = run[L]{open: w.open}
	return w.add(items)
}

// A fileRun is the stretches of the temporary file that hold one run.
type fileRun[L any] struct {
	set       *runSet[L]
	stretches []stretch
}

type stretch struct{ offset, length int64 }

func (r *fileRun[L]) add(items L) error {
	largest, err := writePages(r.set.format, r, items)
	r.set.notePage(largest)
	return err
}

func (r *fileRun[L]) Write(data []byte) (_ int, err error) {
	s := r.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		s.file, err = spill.TempFile(s.stage)
		if err != nil {
			return 0, err
		}
	}
	r.stretches = append(r.stretches, stretch{s.file.Size(), int64(len(data))})
	return s.file.Write(data)
}

func (r *fileRun[L]) open(context.Context) (io.ReadCloser, error) {
	readers := make([]io.Reader, len(r.stretches))
	for i, s := range r.stretches {
		readers[i] = io.NewSectionReader(r.set.file, s.offset, s.length)
	}
	return io.NopCloser(io.MultiReader(readers...)), nil
}

// save adds the new runs to a checkpoint.
func (s *runSet[L]) save() {
	for ; s.saved < len(s.list) && s.list[s.saved].saved != nil; s.saved++ {
		encoded, _ := json.Marshal(s.list[s.saved].saved) // these types cannot fail
		s.stage.Put(runKey(s.saved), encoded)
	}
}

// forget removes the runs from the store, with the checkpoint that has their output.
func (s *runSet[L]) forget(barrier *flow.Barrier) {
	for number := range s.saved {
		s.stage.Delete(runKey(number))
	}
	if segments := s.segments(); segments != nil {
		barrier.AfterCommit(func(ctx context.Context) error { return s.spool.Release(ctx, segments...) })
	}
}

// reduce returns the runs, after merging neighbours until a page of each fits in memory.
func (s *runSet[L]) reduce(ctx context.Context) ([]*run[L], error) {
	runs, fanIn := s.list, min(max(s.memory()/4/s.largestPage, 4), maxFanIn)
	if !slices.ContainsFunc(runs, func(r *run[L]) bool { return r.open != nil }) {
		return runs, nil
	}
	sort := newSliceSorter(s.format)
	for at := 0; len(runs) > fanIn; at++ {
		n := min(fanIn, len(runs)-fanIn+1)
		if at+n > len(runs) {
			at = 0
		}
		merged := &fileRun[L]{set: s}
		for next, err := range merge(ctx, s.format, runs[at:at+n]) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			if err := merged.add(sort(next)); err != nil {
				return nil, err
			}
		}
		runs = slices.Replace(runs, at, at+n, &run[L]{open: merged.open})
	}
	return runs, nil
}

// close frees the memory and the temporary file.
func (s *runSet[L]) close() (err error) {
	if s.file != nil {
		err = s.file.Close()
	}
	s.account.Set(0)
	s.list, s.resident, s.file = nil, nil, nil
	return err
}
