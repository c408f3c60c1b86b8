package filesource

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/stored"
	"github.com/streamer/streamer/internal/base/unpack"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// An inaccessible file is tried again after a pause between these two.
const minAccessRetry, maxAccessRetry = 5 * time.Second, 10 * time.Minute

// track returns what is known of a listed file without opening it.
func (r *round) track(f *discover.File, e *ledger.Entry) *trackedFile {
	now := r.listing.Time
	t := &trackedFile{root: f.Root, changed: r.listing.QuietSince(f), since: now, comparedWith: e.Fingerprint}
	t.Observation = classify.Observation{
		Version: f.Version(), ID: f.ID, Size: f.Size, Layout: r.observer.layout(f),
		Mutable: f.Root.Mutable != nil && f.Err == nil, Ready: f.Ready, Outside: f.Outside,
		ScratchName: discover.MayBeScratch(f.Path), RotationName: discover.Original(f.Path) != f.Path,
		// The first listing may find many thousands of small files, and each is opened only once.
		CheckedOnRead: r.listing.First && e.Version == 0 && small(f),
		SinceCommit:   now.Sub(time.UnixMilli(e.Committed)),
		Shrank:        e.ID == f.ID && f.Size < e.Size,
	}
	if e.Packed && t.Layout == classify.Text {
		t.Layout = classify.Compressed
	}
	if f.Born != 0 {
		t.WritingTime = f.Modified.Sub(time.Unix(0, f.Born))
	}
	t.unread = e.Version == 0 && t.Layout != classify.Text && f.Size > 0
	r.trackAssigned(f, t)
	t.inherit(r.waiting.files[f.Path])
	t.Quiet, t.Waited = now.Sub(t.changed), now.Sub(t.since)
	return t
}

// observe adds a fact that the classifier has asked for.
func (r *round) observe(ctx context.Context, fact classify.Facts, f *discover.File, e *ledger.Entry, t *trackedFile) (err error) {
	switch fact {
	case classify.Activity:
		t.Activity = r.activity(f)
	case classify.Head:
		t.Head, err = r.observer.head(ctx, f)
	case classify.SameTail:
		t.SameTail = r.observer.sameTail(ctx, f, e.Fingerprint)
	case classify.ContentFact:
		t.Content, err = r.observer.content(ctx, f, e.Fingerprint.Size)
		e.Packed = t.Content.Packed
	case classify.Decompresses:
		t.Decompresses = r.observer.decompresses(ctx, f)
	case classify.Accessible:
		t.Accessible = r.accessible(ctx, f, *e)
	case classify.Originals:
		t.Originals, t.OriginalIsNew = r.originals(f), t.Quiet < r.Settle && r.originalIsNew(ctx, f)
		t.unread = t.unread && len(t.Originals) == 0
	}
	if err == nil {
		t.Observed |= fact
	}
	return err
}

// activity returns what is known of a file's writers. Any goroutine may call it.
func (s *source) activity(f *discover.File) filestore.Activity {
	activity, observed := activityOf(s.finder, f)
	if !observed {
		return activity
	}
	return s.withAssignedActivity(f, activity)
}

// activityOf observes a file's writers. If that fails, it returns what is to be assumed.
func activityOf(finder *discover.Finder, f *discover.File) (_ filestore.Activity, observed bool) {
	activity, err := finder.Activity(f, nil)
	switch {
	case fileMoved(err) || errors.Is(err, filestore.ErrUnavailable):
		return filestore.Activity{Writer: filestore.WriterOpen}, false
	case err != nil: // a file that cannot be opened has to fail, not wait
		return filestore.Activity{Writer: filestore.WriterClosed, Renamed: true}, false
	}
	return activity, true
}

// finished observes a file's writers afresh, and reports whether the file is finished.
func (s *source) finished(f *discover.File, o *classify.Observation) bool {
	if s.policy.NeedsActivity(o) {
		o.Activity = s.activity(f)
	}
	return s.policy.Finished(o)
}

// accessible reports whether a file that was archived or denied can be read by now. It
// asks at the start of a run. After that it asks less and less often, until another file is denied.
func (r *round) accessible(ctx context.Context, f *discover.File, e ledger.Entry) bool {
	now := r.listing.Time
	pause := min(max(now.Sub(r.lastDenied)/2, minAccessRetry), maxAccessRetry)
	if !r.listing.First && now.Sub(time.UnixMilli(e.Committed)) < pause {
		return false
	}
	if _, err := r.observer.head(ctx, f); !errors.Is(err, filestore.ErrInaccessible) {
		return true
	}
	e.Committed = now.UnixMilli()
	r.ledger.Put(e)
	return false
}

// An observer looks at the content of files, as their decoder would see it.
type observer struct {
	finder     *discover.Finder
	transcoder func(head []byte) func(io.Reader) io.Reader
	readsWhole func(name string, typ unpack.Type) bool
	maxHeld    int64
}

func (o observer) layout(f *discover.File) classify.Layout {
	switch {
	case o.readsWhole(f.Root.Name(f.Path), ""):
		return classify.Whole
	case discover.Compression(f.Path) != "":
		return classify.Compressed
	}
	return classify.Text
}

// takesAnyFile reports whether the decoder reads a file whole whatever it holds. Such a
// file is decompressed only if its name says so.
func (o observer) takesAnyFile(f *discover.File) bool {
	return o.readsWhole(f.Root.Name(f.Path), unpack.Zip)
}

// decompress opens a file at its start, and removes any compressions.
func (o observer) decompress(ctx context.Context, f *discover.File) (*discover.Stream, error) {
	source, err := o.finder.OpenStream(ctx, f, 0)
	if err != nil || discover.Compression(f.Path) == "" && o.takesAnyFile(f) {
		return source, err
	}
	if err := source.Decompress(o.maxHeld); err != nil {
		source.Close()
		return nil, err
	}
	return source, nil
}

// open returns the bytes that a file's fingerprint is made of.
func (o observer) open(ctx context.Context, f *discover.File) (*discover.Stream, error) {
	source, err := o.decompress(ctx, f)
	name := f.Root.Name(f.Path)
	switch {
	case err != nil || o.readsWhole(name, source.Type):
	case source.Type.IsArchive():
		text, err := o.openArchive(source, &flow.File{Path: name})
		if err != nil {
			source.Close()
			return nil, err
		}
		source.Decode(joinedText{text})
	default:
		source.Transcode(o.transcoder, frame.HeadSize)
	}
	return source, err
}

func (o observer) head(ctx context.Context, f *discover.File) ([]byte, error) {
	return o.firstBytes(ctx, f, frame.HeadSize)
}

func (o observer) firstBytes(ctx context.Context, f *discover.File, size int64) ([]byte, error) {
	decoded, err := o.open(ctx, f)
	if err != nil {
		return nil, err
	}
	defer decoded.Close()
	return io.ReadAll(io.LimitReader(decoded, size))
}

// sameTail reports whether a plain file has the last bytes of a fingerprint in their place.
func (observer) sameTail(ctx context.Context, f *discover.File, consumed frame.Fingerprint) bool {
	content, err := f.Root.Open(ctx, f.Info)
	if err != nil {
		return false
	}
	defer content.Close()
	tail := make([]byte, min(consumed.Size, frame.TailSize))
	return discover.ReadAt(content, tail, consumed.Size-int64(len(tail))) == nil && stored.Checksum(tail) == consumed.Tail
}

// content fingerprints a file's first size bytes.
func (o observer) content(ctx context.Context, f *discover.File, size int64) (classify.Content, error) {
	decoded, err := o.open(ctx, f)
	if err != nil {
		return classify.Content{}, err
	}
	defer decoded.Close()
	var digest frame.Digest
	if _, err := io.Copy(&digest, io.LimitReader(decoded, size)); err != nil {
		return classify.Content{}, err
	}
	_, err = io.ReadFull(decoded, make([]byte, 1))
	return classify.Content{Fingerprint: digest.Fingerprint, More: !errors.Is(err, io.EOF), Packed: decoded.Compressed || decoded.Type != ""}, nil
}

func (o observer) decompresses(ctx context.Context, f *discover.File) bool {
	decoded, err := o.open(ctx, f)
	if err != nil {
		return false
	}
	defer decoded.Close()
	if !decoded.Compressed && decoded.Type != unpack.Zip { // nothing would show that it is cut short
		return false
	}
	_, err = io.Copy(io.Discard, decoded)
	return err == nil
}

// extendPrefixes lets a log's entry recognise a short copy of the log, which may be
// made before the bytes that are read next.
func (o observer) extendPrefixes(ctx context.Context, f *discover.File, e *ledger.Entry) {
	if e.Fingerprint.Size >= frame.PrefixSize || f.Root.Mutable == nil || o.layout(f) != classify.Text || e.Packed {
		return
	}
	if head, err := o.firstBytes(ctx, f, frame.PrefixSize); err == nil {
		if same, _ := e.Fingerprint.MatchesHead(head); same {
			e.Prefixes = frame.NewPrefixChecksums(head)
		}
	}
}
