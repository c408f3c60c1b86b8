package filesource_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

// A bucket is a remote store in memory, on which every third request fails.
type bucket struct {
	filestore.Store // what it cannot do

	mu       sync.Mutex
	objects  map[string]object
	requests int
	down     bool
}

type object struct {
	content, tag string
	err          error
}

var errArchived = fmt.Errorf("archived: %w", filestore.ErrInaccessible)

func newBucket(in *inbox) *bucket {
	b := &bucket{objects: map[string]object{}}
	in.input.Stores, in.input.Paths = []filestore.Store{b}, append(in.input.Paths, "mem://b/in")
	return b
}

func (b *bucket) put(key string, o object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.objects["mem://b/"+key] = o
}

func (b *bucket) request() (map[string]object, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	if b.down || b.requests%3 == 0 {
		return nil, filestore.ErrUnavailable
	}
	return maps.Clone(b.objects), nil
}

func (*bucket) Resolve(path string) (string, bool) { return path, strings.HasPrefix(path, "mem://") }
func (*bucket) Traits() filestore.Traits           { return filestore.Traits{Ahead: 16, Range: 100_000} }
func (*bucket) Stat(context.Context, string) (filestore.Info, error) {
	return filestore.Info{}, fs.ErrNotExist
}

func (b *bucket) List(_ context.Context, listing filestore.ListOptions, visit func(filestore.Info) error) error {
	objects, err := b.request()
	for path, o := range objects {
		if strings.HasPrefix(path, listing.Folder+"/") {
			err = errors.Join(err, visit(filestore.Info{Path: path, Size: int64(len(o.content)), Tag: o.tag}))
		}
	}
	return err
}

func (b *bucket) Open(_ context.Context, info filestore.Info) (filestore.Content, error) {
	return opened{b, info}, nil
}

type opened struct {
	*bucket
	info filestore.Info
}

func (opened) Close() error { return nil }

func (o opened) ReadAt(data []byte, offset int64) (int, error) {
	objects, err := o.request()
	now := objects[o.info.Path]
	if err = errors.Join(err, now.err); err != nil {
		return 0, err
	}
	if now.tag != o.info.Tag {
		return 0, filestore.ErrChanged
	}
	return strings.NewReader(now.content).ReadAt(data, offset)
}

func TestVolumesMixInPathOrder(t *testing.T) {
	in := newInbox(t)
	b := newBucket(in)
	want := []string{"local"}
	in.write("a", "local")
	for i := range 60 {
		lines := numbered(fmt.Sprint(i), 0, 1+i%30/29*20_000)
		b.put(fmt.Sprintf("in/%02d", i), object{content: text(lines), tag: "1"})
		want = append(want, lines...)
	}
	b.put("in/_temporary/a", object{content: "skipped", tag: "1"})
	b.put("in/folder/", object{tag: "1"})
	got, err := in.read()
	in.must(err)
	equal(t, got, want)

	b.down, in.input.GiveUp = true, time.Millisecond
	if _, err := in.read(); !errors.Is(err, filestore.ErrUnavailable) {
		t.Errorf("an outage gave %v", err)
	}
}

func TestOverwrittenObjects(t *testing.T) {
	in := newInbox(t)
	b := newBucket(in)
	for i, content := range []string{"a\n", "a\n", "a\nb\n", "c\n"} {
		b.put("in/k", object{content: content, tag: fmt.Sprint(i)})
		in.replay()
	}
	in.expectFinally("a", "b", "c")
}

func TestArchivedObjectIsReadOnceRestored(t *testing.T) {
	in := newInbox(t)
	b := newBucket(in)
	b.put("in/k", object{content: "a\n", tag: "1", err: errArchived})
	in.replay()
	in.replay()
	b.put("in/k", object{content: "a\n", tag: "1"})
	in.replay()
	in.expectFinally("a")
	in.expectRejects("archived")
}
