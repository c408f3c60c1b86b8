package filesource

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// headSize is how much of a file its decoder is first shown.
const headSize = 64 << 10

// errUnfinished ends a pass that cannot go on until more of its file is written.
var errUnfinished = errors.New("the file is unfinished")

// A pass is one reading of a file, from where its entry says to its listed size.
type pass[T any] struct {
	*job
	reader *reader[T]
	origin flow.File
	whole  flow.WholeReader[T]
	pieces chan piece[T] // nil unless a goroutine feeds it
	halted atomic.Bool   // the frame step wants no more

	// small says that the file is read whole, and is small enough for one worker to load.
	small bool
	held  struct {
		once sync.Once
		data []byte
		err  error
	}

	// packed says that its content has shown it not to be plain text, and trusted that it
	// is taken for text before it has been seen.
	packed, trusted bool
	// member is nil unless the file is in an archive.
	member *membership[T]

	// findsHoles has each piece searched for holes.
	findsHoles bool
	holes      struct {
		once      sync.Once
		permanent bool
		passed    atomic.Bool // reading has gone on past a hole that nothing explains
	}
	// unfinished is the last observation by which the file was not finished.
	unfinished atomic.Pointer[classify.Observation]

	content filestore.Content
	users   atomic.Int32 // counts those who still read content

	// These are set before the first piece reaches the frame step, and are then its own.
	framer     frame.Framer[T]
	dialect    string // the one that the workers scan with
	resumed    bool
	transcoded bool

	// These belong to the frame step.
	overlap    []byte // how the previous piece ended
	reached    int64  // in the file's raw bytes
	unrecorded bool   // it is among the reader's touched passes

	// These too are the frame step's. They are for an archive: see recordMembers.
	members         []*pass[T]
	membersRejected int64
	memberFailure   string
}

// A piece is a part of a file on its way through the source's steps.
type piece[T any] struct {
	*pass[T]
	// data is nil until the size bytes at offset have been read.
	data   []byte
	offset int64
	size   int
	buffer *[pieceSize]byte // under data, if that is to be recycled
	// known is how many of data's first bytes hold no new records: the file's head,
	// or what was read before and shows that this is still the same file.
	known, headLines int
	// leadingHole is how many NUL bytes were dropped before data, and endsAtHole says that some follow it.
	leadingHole int64
	endsAtHole  bool
	// upTo is how many of the file's raw bytes have been read with it.
	upTo        int64
	first, last bool
	// archiveRead is, for a member's piece, the fingerprint of its archive's text so far.
	archiveRead *frame.Fingerprint
	err         error

	scanner flow.Scanner[T]
	scanned frame.Piece[T]
	section flow.Section[T]
}

var buffers = sync.Pool{New: func() any { return new([pieceSize]byte) }}

func (r *reader[T]) begin(j *job, order uint64) *pass[T] {
	p := &pass[T]{job: j, reader: r, reached: j.alreadyRead()}
	path := j.Path
	p.framer = frame.Framer[T]{File: &p.origin, MaxRecord: r.decoder.MaxRecord()}
	if e := j.entry; e != nil {
		path, p.resumed, p.transcoded, p.origin.Redone = e.Path(), e.Records > 0, e.Is(ledger.Transcoded), e.Is(ledger.Redoing)
		p.framer.Fingerprinting, p.framer.Position, p.framer.Digest.Fingerprint, p.framer.Dialect = true, e.Position, e.Fingerprint, e.Dialect
		p.dialect, p.packed = e.Dialect, e.Packed
	}
	folder, _ := filestore.Split(path)
	p.origin.Path, p.origin.Fields, p.origin.Order = j.Root.Name(path), j.Root.Fields(folder), order
	p.origin.Modified = j.Modified
	if r.OldestFirst {
		p.origin.Log = discover.Original(path)
	}
	if e := j.entry; e != nil {
		if !p.resumed {
			e.Epoch, e.Order = int64(r.stage.Pipeline().Store().Owner().Epoch), int64(p.origin.Order)
		}
		p.origin.ID = strconv.FormatInt(e.Epoch, 10) + "." + strconv.FormatInt(e.Order, 10)
	}
	p.whole = wholeReader(r.decoder, j, &p.origin)
	p.small = p.whole != nil && j.refusal == nil && !p.packed && small(j.File)
	p.findsHoles = j.refusal == nil && p.mayHaveHoles()
	return p
}

// direct reports whether the workers can read the file's pieces themselves.
func (p *pass[T]) direct() bool {
	return p.refusal != nil || p.small || p.whole == nil && p.Kind == filestore.File && !p.Root.Remote() && p.isPlain()
}

// isPlain reports whether the file's offsets are those of its stored bytes, as far as is known.
func (p *pass[T]) isPlain() bool {
	return !p.transcoded && !p.packed && discover.Compression(p.Path) == ""
}

// finished reports whether the file is finished, given how it ends. Any goroutine may call it.
func (p *pass[T]) finished(end classify.End) bool {
	_, finished := p.observeEnd(end)
	return finished
}

// observeEnd is finished that also returns what it has observed, or nil if that was not needed.
func (p *pass[T]) observeEnd(end classify.End) (_ *classify.Observation, finished bool) {
	if p.tracked == nil || !p.policy().NeedsActivity(&p.tracked.Observation) {
		return nil, true
	}
	return p.observeWith(p.reader.activity(p.File), end)
}

func (p *pass[T]) observeWith(activity filestore.Activity, end classify.End) (_ *classify.Observation, finished bool) {
	seen := p.tracked.Observation
	seen.Activity, seen.End = activity, classify.End{}
	if seen.Layout == classify.Text {
		seen.End = end
		seen.End.FreshHole = end.Hole && p.policy().MayBeWritten(&seen)
	}
	finished = p.policy().Finished(&seen)
	if !finished {
		p.unfinished.Store(&seen)
	}
	return &seen, finished
}

// policy does not wait for a file that is being skipped, or its last line would be output later.
func (p *pass[T]) policy() classify.Policy {
	policy := p.reader.policy
	if p.entry != nil && p.entry.Is(ledger.SkippedAtStart) && p.tracked.Quiet >= policy.Settle {
		policy.Mode = classify.Resumable
	}
	return policy
}

func (p *pass[T]) unwanted() bool {
	return p.halted.Load() || p.origin.Failure() != nil || p.member != nil && p.member.archive.unwanted()
}

// resume returns where reading starts, and where it has to reach for the first
// piece to show that the file is the same.
func (p *pass[T]) resume() (from, upTo int64) {
	if !p.resumed || p.member != nil {
		return 0, 0
	}
	return frame.ResumeFrom(p.entry.Position, p.entry.Fingerprint), p.entry.Fingerprint.Size
}

// open opens the content that the pass's pieces share. The last piece releases it.
func (p *pass[T]) open(ctx context.Context) (err error) {
	if p.content, err = p.Root.Open(ctx, p.Info); err == nil {
		p.users.Store(1)
		p.reader.opened.Store(p, p.content)
	}
	return err
}

// readAt fills data from the shared content, or else opens the file for that alone.
func (p *pass[T]) readAt(ctx context.Context, data []byte, offset int64) (err error) {
	content := p.content
	if content == nil {
		if content, err = p.Root.Open(ctx, p.Info); err != nil {
			return err
		}
		defer content.Close()
	}
	return discover.ReadAt(content, data, offset)
}

func (p *pass[T]) release() {
	if p.content != nil && p.users.Add(-1) == 0 {
		p.reader.opened.Delete(p)
		_ = p.content.Close() // nothing was written
	}
}
