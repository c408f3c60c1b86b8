package flow

import (
	"fmt"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"
)

// failuresLogged is how many failed files are logged by name between two barriers.
const failuresLogged = 10

// A Reject is a record that could not be processed.
type Reject struct {
	Origin
	Cause error
	// Record is a copy of the record's original bytes, where they are known.
	Record []byte
	// WholeFile says that the rest of the file is unreadable too. Only the
	// first such reject of a file is kept.
	WholeFile bool
	Trail     Trail

	// taken is shared by the copies that a fork makes, so that only one counts.
	taken *atomic.Bool
}

// A Trail is what it takes to send a rejected record through its pipeline again, without
// repeating what has already come of it.
type Trail struct {
	// Dialect is the Head.Dialect in which Record is read. It is "" if the record cannot be sent again.
	Dialect string
	// Unread says that it could not be decoded, so that no step has seen it.
	Unread bool
	// Input names the input that it came from, among several.
	Input string
	// Elements says which of the records that were made of it was rejected: from 0, at each
	// step that makes several of one.
	Elements []int
	// Passed names the steps that have already counted it.
	Passed []string
	// Output names the output that rejected it, among several.
	Output string
	// State is the ID of the state that has rejected it, and Round counts the redos before that.
	// A trail is stored only if it has a State.
	State string
	Round int
	// Earlier is the trail with which it was rejected before, if it is being sent again.
	Earlier *Trail
}

// Error names the file, the line and the cause.
func (r Reject) Error() string {
	switch {
	case r.File == nil:
		return r.Cause.Error()
	case r.Line == 0:
		return fmt.Sprintf("%s: %v", r.File.Path, r.Cause)
	default:
		return fmt.Sprintf("%s:%d: %v", r.File.Path, r.Line, r.Cause)
	}
}

// Unwrap returns the cause.
func (r Reject) Unwrap() error { return r.Cause }

// Rejects returns the stream of bad records, which are checkpointed with the
// good ones. In a pipeline that never calls it, the first is Run's error.
func (p *Pipeline) Rejects() Stream[Reject] {
	if p.rejects.link == nil {
		p.rejects = newStream[Reject](p, true, new([]*Stage), func() {})
	}
	return p.rejects
}

func (p *Pipeline) connectRejects() {
	if p.rejects.link != nil {
		mergeInto(p.rejects, p.rejectsOfSinks)
		return
	}
	for _, rejects := range p.rejectsOfSinks {
		end(rejects)
	}
}

// shareRejects appends rejects to shared, ready to go down several branches.
// Each branch needs them, because any other may drop them when it has had enough.
func shareRejects(shared, rejects []Reject) []Reject {
	for _, reject := range rejects {
		if reject.taken == nil {
			reject.taken = new(atomic.Bool)
		}
		shared = append(shared, reject)
	}
	return shared
}

// sortRejects restores input order among the rejects of different steps.
func sortRejects(rejects []Reject) {
	slices.SortStableFunc(rejects, func(a, b Reject) int {
		switch {
		case a.Before(b.Origin):
			return -1
		case b.Before(a.Origin):
			return 1
		}
		return 0
	})
}

// countRejects counts rejects, for the pipeline and for their files, and appends
// them to kept. It leaves out repeats: from another branch, or of a file's failure.
func (p *Pipeline) countRejects(kept, rejects []Reject) []Reject {
	for _, reject := range rejects {
		if reject.taken != nil && reject.taken.Swap(true) {
			continue
		}
		reject.taken = nil
		switch file := reject.File; {
		case file != nil && reject.WholeFile:
			if !file.failure.CompareAndSwap(nil, &reject.Cause) {
				continue
			}
			p.Stats.FailedFiles.Add(1)
			// Each message of a subject counts as a file, so there may be a flood of these.
			if p.failedSinceLog.Add(1) <= failuresLogged {
				p.options.Log.Warn("file failed", zap.String("cause", reject.Error()))
			}
		case file != nil:
			file.rejected.Add(1)
			fallthrough
		default:
			p.Stats.Rejected.Add(1)
			if p.unlogged.Add(1) == 1 {
				p.firstUnlogged.Store(&reject)
			}
		}
		kept = append(kept, reject)
	}
	return kept
}

// logRejects writes one line for all the bad records since the last barrier.
func (p *Pipeline) logRejects() {
	if more := p.failedSinceLog.Swap(0) - failuresLogged; more > 0 {
		p.options.Log.Warn("more files failed: the rejects name them", zap.Int64("count", more))
	}
	if count := p.unlogged.Swap(0); count > 0 {
		p.options.Log.Warn("records rejected", zap.Int64("count", count), zap.String("first", p.firstUnlogged.Load().Error()))
	}
}
