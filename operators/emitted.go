package operators

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/operators/internal/exact"
)

// emitted keeps the windows or sessions that have been emitted, in the pages of an archive. With a
// store only the pages that were needed lately are in memory.
type emitted[K comparable, S any] struct {
	stage   *flow.Stage
	archive *state.Archive
	pages   map[int64]*emittedPage[K]
	// shape is that of S, or "" if an S cannot be stored.
	shape     string
	detachKey func(*K)
	appendKey func([]byte, *K) ([]byte, error)
	// err is the first failure, which must end the run.
	err error
}

type emittedPage[K comparable] struct {
	results       map[K][]emittedResult
	span          state.Span
	count, bytes  int
	used, changed bool
}

type emittedResult struct {
	state.Span
	revision int
	// value is the stored form of its state, or nil if that is not kept.
	value []byte
}

func newEmitted[K comparable, S any](stage *flow.Stage) *emitted[K, S] {
	e := &emitted[K, S]{
		stage: stage, archive: state.NewArchive(stage), pages: map[int64]*emittedPage[K]{},
		detachKey: exact.Detacher[K](), appendKey: exact.NewKeyAppender[K](),
	}
	e.shape, _ = exact.Describe[S]() // with a store, the operator's table refuses it
	return e
}

// canRevise reports whether late items are to revise results. safe says that this is the default.
func (e *emitted[K, S]) canRevise(late Late, safe bool) bool {
	if _, err := exact.Describe[S](); err != nil && late == Revise {
		refuse(e.stage, fmt.Errorf("its state cannot be kept for late items: %w", err))
	}
	return e.shape != "" && (late == Revise || late == ReviseIfSafe && safe)
}

// page returns a page, or nil if there is none.
func (e *emitted[K, S]) page(number int64) *emittedPage[K] {
	page := e.pages[number]
	if page == nil && e.archive.Has(number) {
		page = &emittedPage[K]{results: map[K][]emittedResult{}}
		e.pages[number] = page
		e.err = cmp.Or(e.err, e.load(number, page))
	}
	if page != nil {
		page.used = true
	}
	return page
}

func (p *emittedPage[K]) of(key K) []emittedResult {
	if p == nil {
		return nil
	}
	return p.results[key]
}

func (p *emittedPage[K]) add(key K, result emittedResult) {
	if p.count == 0 {
		p.span = result.Span
	}
	p.results[key], p.span, p.count = append(p.results[key], result), p.span.Union(result.Span), p.count+1
}

// take takes a key's results that overlap a span out of a page, which may be nil.
func (e *emitted[K, S]) take(page *emittedPage[K], key K, span state.Span) (taken []emittedResult) {
	kept := slices.DeleteFunc(page.of(key), func(r emittedResult) bool {
		if r.Overlaps(span) {
			taken = append(taken, r)
		}
		return r.Overlaps(span)
	})
	for _, r := range taken {
		page.results[key], page.changed = kept, true
		e.hold(page, -r.size())
	}
	if len(taken) > 0 && len(kept) == 0 {
		delete(page.results, key)
	}
	return taken
}

func (r emittedResult) size() int {
	const overhead = 96
	return len(r.value) + overhead
}

// hold counts the pages of a pipeline without a store, which stay in memory.
func (e *emitted[K, S]) hold(page *emittedPage[K], bytes int) {
	if !e.stage.Pipeline().Durable() {
		page.bytes += bytes
		e.err = cmp.Or(e.err, e.stage.Hold(int64(bytes)))
	}
}

// add adds a result to a page. value is nil if the state is not to be kept.
func (e *emitted[K, S]) add(number int64, key K, span state.Span, revision int, value *S) {
	page := e.page(number)
	if page == nil {
		page = &emittedPage[K]{results: map[K][]emittedResult{}, used: true}
		e.pages[number] = page
	}
	result := emittedResult{Span: span, revision: revision}
	if value != nil && e.shape != "" {
		stored, err := exact.Append([]byte{}, value)
		if err == nil {
			result.value = stored
		} else if e.stage.Pipeline().Durable() {
			e.err = cmp.Or(e.err, fmt.Errorf("saving its state: %w", err))
		}
	}
	e.detachKey(&key)
	page.add(key, result)
	page.changed = true
	e.hold(page, result.size())
}

func (e *emitted[K, S]) restore(r emittedResult) (value S) {
	_, err := exact.Read(r.value, &value)
	e.err = cmp.Or(e.err, err)
	return value
}

// save must be called at the end of each barrier. It drops what ends at or before the horizon.
func (e *emitted[K, S]) save(barrier *flow.Barrier, horizon int64) error {
	durable := e.stage.Pipeline().Durable()
	for number, page := range e.pages {
		if page.changed {
			err := e.archive.Put(number, page.span, e.appendPage(nil, page))
			e.err = cmp.Or(e.err, err)
		}
		if durable && !page.used || page.span.End <= horizon {
			e.hold(page, -page.bytes)
			delete(e.pages, number)
		}
		page.used, page.changed = false, false
	}
	return cmp.Or(e.err, e.archive.Checkpoint(barrier, horizon))
}

// appendPage appends the shape of the states, and then each result after its key.
func (e *emitted[K, S]) appendPage(dst []byte, page *emittedPage[K]) []byte {
	if !e.stage.Pipeline().Durable() {
		return dst
	}
	dst = varint.AppendSized(dst, e.shape)
	for key, results := range page.results {
		for _, r := range results {
			var err error
			dst, err = e.appendKey(dst, &key)
			e.err = cmp.Or(e.err, err)
			dst = binary.AppendVarint(binary.AppendVarint(dst, r.Start), r.End)
			dst = binary.AppendUvarint(dst, uint64(r.revision))
			if r.value == nil {
				dst = append(dst, 0)
			} else {
				dst = varint.AppendSized(append(dst, 1), r.value)
			}
		}
	}
	return dst
}

func (e *emitted[K, S]) load(number int64, page *emittedPage[K]) error {
	data, err := e.archive.Get(number)
	if err != nil {
		return err
	}
	r := varint.Reader{Rest: data}
	shape := r.Text()
	read, err := exact.ReaderOf[S](shape)
	for len(r.Rest) > 0 && err == nil {
		var key K
		r.Rest, err = exact.Read(r.Rest, &key)
		result := emittedResult{Span: state.Span{Start: r.Int(), End: r.Int()}, revision: int(r.Uint())}
		if r.Uint() == 1 {
			result.value = r.Bytes()
		}
		if result.value != nil && shape != e.shape && err == nil {
			var value S
			_, err = read(result.value, &value)
			if err == nil {
				result.value, err = exact.Append([]byte{}, &value)
			}
		}
		page.add(key, result)
	}
	if r.Damaged {
		return checkpoint.ErrDamaged
	}
	return err
}
