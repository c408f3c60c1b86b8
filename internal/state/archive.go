package state

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
)

const (
	// pagePrefix, followed by its number, is where a page is saved in its stage's table.
	pagePrefix = "\x00written "
	// archiveVersion is the first byte of a page. Its span follows, and then its data.
	archiveVersion = 1
)

// An Archive keeps the state of results that have been written, until no record can change
// them. Its numbered pages are in the store, and only their spans of time are in memory. A
// pipeline without a store holds the pages in memory too.
//
// Get and Overlapping may be called at any time, but not concurrently with the other methods,
// which belong in a barrier.
type Archive struct {
	stage  *flow.Stage
	spans  map[int64]Span
	expiry Timers[int64]
	end    int64
	// unsaved has the pages that the store may not have yet.
	unsaved map[int64][]byte
}

// NewArchive returns the archive of a stage, which restores itself.
func NewArchive(stage *flow.Stage) *Archive {
	a := &Archive{stage: stage, end: Never, spans: map[int64]Span{}, unsaved: map[int64][]byte{}}
	stage.OnRecovered(func(ctx context.Context) error { return a.explain(stage.Scan(ctx, a.load)) })
	return a
}

func (a *Archive) explain(err error) error {
	if err != nil {
		return fmt.Errorf("the written results of step %q: %w", a.stage.ID(), err)
	}
	return nil
}

func (a *Archive) load(key string, page []byte) error {
	name, isPage := strings.CutPrefix(key, pagePrefix)
	if !isPage {
		return nil
	}
	number, err := strconv.ParseInt(name, 10, 64)
	if err != nil {
		return checkpoint.ErrDamaged
	}
	span, _, err := cutHeader(page)
	a.index(number, span)
	return err
}

func cutHeader(page []byte) (span Span, data []byte, err error) {
	r := varint.Reader{Rest: page}
	if version := r.Uint(); version > archiveVersion {
		return span, nil, fmt.Errorf("they have format %d, and this version of streamer reads up to %d: upgrade it", version, archiveVersion)
	}
	span = Span{r.Int(), r.Int()}
	if r.Damaged {
		return span, nil, checkpoint.ErrDamaged
	}
	return span, r.Rest, nil
}

func (a *Archive) index(number int64, span Span) {
	if old, ok := a.spans[number]; !ok || old.End != span.End {
		a.expiry.Add(span.End, number)
	}
	a.spans[number], a.end = span, max(a.end, span.End)
}

func pageKey(number int64) string { return pagePrefix + strconv.FormatInt(number, 10) }

// Has reports whether there is a page with this number.
func (a *Archive) Has(number int64) bool {
	_, ok := a.spans[number]
	return ok
}

// End returns a time after those of all pages, which is Never if there has been none.
func (a *Archive) End() int64 { return a.end }

// Last returns the highest number of a page, or 0.
func (a *Archive) Last() (last int64) {
	for number := range a.spans {
		last = max(last, number)
	}
	return last
}

// Overlapping returns the numbers of the pages that share a time with a span, in order.
func (a *Archive) Overlapping(span Span) (numbers []int64) {
	for number, s := range a.spans {
		if s.Overlaps(span) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Get returns a page's data, which the caller must not change, or nil if there is no such page.
func (a *Archive) Get(ctx context.Context, number int64) (data []byte, err error) {
	if !a.Has(number) {
		return nil, nil
	}
	page := a.unsaved[number]
	if page == nil {
		page, err = a.stage.Get(ctx, pageKey(number))
	}
	if err == nil {
		_, data, err = cutHeader(page)
	}
	return data, a.explain(err)
}

// Begin must be called at each barrier, before Put. The last checkpoint is then saved.
func (a *Archive) Begin() {
	if a.stage.Pipeline().Durable() {
		clear(a.unsaved)
	}
}

// Put adds or replaces a page, whose data appendData appends.
func (a *Archive) Put(number int64, span Span, appendData func(dst []byte) []byte) error {
	page := appendData(binary.AppendVarint(binary.AppendVarint([]byte{archiveVersion}, span.Start), span.End))
	a.index(number, span)
	a.stage.Put(pageKey(number), page)
	grown := cap(page) - cap(a.unsaved[number])
	a.unsaved[number] = page
	return a.hold(grown)
}

// hold counts the pages that are in memory for good.
func (a *Archive) hold(bytes int) error {
	if a.stage.Pipeline().Durable() {
		return nil
	}
	return a.stage.Hold(int64(bytes))
}

// Expire removes the pages that end at or before the horizon.
func (a *Archive) Expire(horizon int64) {
	for end, number := range a.expiry.PopUntil(horizon) {
		if span, ok := a.spans[number]; ok && span.End == end {
			_ = a.hold(-cap(a.unsaved[number])) // releasing memory cannot fail
			delete(a.spans, number)
			delete(a.unsaved, number)
			a.stage.Delete(pageKey(number))
		}
	}
}
