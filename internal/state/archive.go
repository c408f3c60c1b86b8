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
	"github.com/streamer/streamer/internal/base/stored"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/state/spill"
)

const (
	// pagePrefix, followed by its number, is where a page's header is saved in its stage's table.
	pagePrefix = "\x00written "
	// archiveVersion is the first byte of a header.
	archiveVersion = 2
	// pieceBytes is the most of a page that is one value, which a merge holds in memory.
	pieceBytes = 64 << 10
)

// An Archive keeps the state of results that have been written, until no record can change
// them. Its numbered pages are on disk, and only their spans of time are in memory.
//
// Get and Overlapping may be called at any time, but not concurrently with the other methods,
// which belong in a barrier.
type Archive struct {
	stage  *flow.Stage
	pages  map[int64]pageHeader
	expiry Timers[int64]
	end    int64

	// Each Put fills a new section of pieces. Those up to flushed can be read.
	pieces               *spill.Table
	lastSection, flushed int64
	// sections has the numbers of the pages by their sections, and some that are gone.
	sections Timers[int64]
}

type pageHeader struct {
	Span
	section int64
	size    int
}

// NewArchive returns the archive of a stage, which restores itself.
func NewArchive(stage *flow.Stage) *Archive {
	a := &Archive{stage: stage, end: Never, pages: map[int64]pageHeader{}, pieces: spill.NewTable(stage, "written")}
	stage.OnRecovered(func(ctx context.Context) error { return a.explain(stage.Scan(ctx, a.load)) })
	return a
}

func (a *Archive) explain(err error) error {
	if err != nil {
		return fmt.Errorf("the written results of step %q: %w", a.stage.ID(), err)
	}
	return nil
}

func (a *Archive) load(key string, value []byte) error {
	name, isPage := strings.CutPrefix(key, pagePrefix)
	if !isPage {
		return nil
	}
	r := varint.Reader{Rest: value}
	version := r.Uint()
	if err := stored.CheckVersion(version, archiveVersion); err != nil {
		return err
	}
	number, err := strconv.ParseInt(name, 10, 64)
	header := pageHeader{Span{r.Int(), r.Int()}, r.Int(), int(r.Int())}
	if err != nil || r.Damaged || version != archiveVersion {
		return checkpoint.ErrDamaged
	}
	a.index(number, header)
	a.flushed = a.lastSection
	return nil
}

func (a *Archive) index(number int64, header pageHeader) {
	if old, ok := a.pages[number]; !ok || old.End != header.End {
		a.expiry.Add(header.End, number)
	}
	a.sections.Add(header.section, number)
	a.pages[number], a.end, a.lastSection = header, max(a.end, header.End), max(a.lastSection, header.section)
}

func pageKey(number int64) string { return pagePrefix + strconv.FormatInt(number, 10) }

// pieceKeys returns the keys of a page's pieces.
func (h pageHeader) pieceKeys() (keys [][]byte) {
	for at := 0; at < h.size; at += pieceBytes {
		keys = append(keys, binary.AppendUvarint(nil, uint64(len(keys))))
	}
	return keys
}

// Has reports whether there is a page with this number.
func (a *Archive) Has(number int64) bool {
	_, ok := a.pages[number]
	return ok
}

// End returns a time after those of all pages, which is Never if there has been none.
func (a *Archive) End() int64 { return a.end }

// Last returns the highest number of a page, or 0.
func (a *Archive) Last() (last int64) {
	for number := range a.pages {
		last = max(last, number)
	}
	return last
}

// Overlapping returns the numbers of the pages that share a time with a span, in order.
func (a *Archive) Overlapping(span Span) (numbers []int64) {
	for number, s := range a.pages {
		if s.Overlaps(span) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Get returns a page's data, or nil if there is no such page.
func (a *Archive) Get(number int64) (data []byte, err error) {
	header, ok := a.pages[number]
	if !ok {
		return nil, nil
	}
	if header.section > a.flushed {
		a.flushed = a.lastSection
		if err := a.pieces.Flush(); err != nil {
			return nil, err
		}
	}
	data, missing := make([]byte, header.size), header.size
	err = a.pieces.Find(header.section, header.pieceKeys(), func(i int, piece []byte) { missing -= copy(data[i*pieceBytes:], piece) })
	if err == nil && missing > 0 {
		err = a.explain(checkpoint.ErrDamaged)
	}
	return data, err
}

// Put adds or replaces a page. It copies the data.
func (a *Archive) Put(number int64, span Span, data []byte) error {
	old := a.pages[number]
	for _, key := range old.pieceKeys() {
		a.pieces.Delete(old.section, key)
	}
	header := pageHeader{span, a.lastSection + 1, len(data)}
	for i, key := range header.pieceKeys() {
		a.pieces.Put(header.section, key, data[i*pieceBytes:min((i+1)*pieceBytes, len(data))])
	}
	a.index(number, header)
	encoded := []byte{archiveVersion}
	for _, field := range [...]int64{span.Start, span.End, header.section, int64(header.size)} {
		encoded = binary.AppendVarint(encoded, field)
	}
	a.stage.Put(pageKey(number), encoded)
	return a.pieces.Err()
}

// Checkpoint must be called at the end of each barrier. It removes the pages that end at or before
// the horizon, and saves what has changed.
func (a *Archive) Checkpoint(barrier *flow.Barrier, horizon int64) error {
	for end, number := range a.expiry.PopUntil(horizon) {
		if header, ok := a.pages[number]; ok && header.End == end {
			delete(a.pages, number)
			a.stage.Delete(pageKey(number))
		}
	}
	for section, number := range a.sections.PopUntil(a.lastSection) {
		if a.pages[number].section == section {
			a.sections.Add(section, number)
			a.pieces.DropBefore(section)
			break
		}
	}
	if len(a.pages) == 0 {
		a.pieces.Clear()
	}
	a.flushed = a.lastSection
	return a.pieces.Checkpoint(barrier)
}
