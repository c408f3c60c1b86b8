package filesource_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/localfs"
)

func TestReceiptsAndRedo(t *testing.T) {
	in := newInbox(t)
	in.decoder = codec.Lines(codec.Options{MaxRecord: 10})
	in.write("a", "one\nfar too long a line\n")
	in.write("b", "two\n")
	in.write("c.gz", "\x1f\x8b damaged beyond repair")
	start := time.Now().Add(-time.Second)
	in.replay()
	in.withStore(func(store checkpoint.Store) {
		var all []filesource.Receipt
		in.must(filesource.Receipts(t.Context(), store, func(r filesource.Receipt) error { all = append(all, r); return nil }))
		want := filesource.Receipt{Path: in.path("a"), Status: "done", Size: 24, Bytes: 24, Records: 2, Rejected: 1, Committed: all[0].Committed}
		if len(all) != 3 || all[0] != want || want.Committed.Before(start) || all[2].Status != "failed" || all[2].Cause == "" {
			t.Fatalf("receipts %+v", all)
		}
		for selection, want := range map[filesource.Selection]int{{Until: start}: 0, {Glob: "none*"}: 0, {Failed: true}: 1, {Glob: "in/b", Since: start}: 1} {
			if got, err := filesource.Redo(t.Context(), store, selection); got != want || err != nil {
				t.Errorf("%+v: redid %d, %v", selection, got, err)
			}
		}
	})
	in.input.Poll = time.Hour
	in.watch()
	in.expect("one", "two", "two")
	in.await("c.gz", "failed")
	if count, err := in.input.Control.Redo(t.Context(), filesource.Selection{Glob: "b"}); count != 1 || err != nil {
		t.Fatalf("redid %d, %v", count, err)
	}
	in.expectFinally("one", "two", "two", "two")
	in.expectRejects("a:2", "c.gz", "c.gz")
}

func TestAfterMove(t *testing.T) {
	in := newInbox(t)
	in.input.After = filesource.After{MoveTo: in.path("done"), Delay: time.Millisecond}
	in.watch()
	for range 2 { // the same name and bytes again are a new delivery
		in.drop("sub/a", "a\n")
		in.until("move", func() bool { return !in.exists("sub/a") })
	}
	in.expect("a", "a")
	in.until("two moved files", func() bool {
		moved, _ := filepath.Glob(in.path("done/sub/a*"))
		return len(moved) == 2
	})
	if count, err := in.input.Control.Redo(t.Context(), filesource.Selection{Glob: "sub/*"}); count != 2 || err != nil {
		t.Fatalf("redid %d, %v", count, err)
	}
	in.expectFinally("a", "a", "a", "a")
}

func TestAfterSparesWhatIsNotDone(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.input.After = filesource.After{Delete: true, Delay: time.Millisecond}
	writer := in.open("held")
	_, err := writer.WriteString("one\n")
	in.must(err)
	in.write("bad.gz", "\x1f\x8b damaged beyond repair")
	in.write(".streamer-leaving.crashed", "left by a crash\n")
	in.watch()
	in.until("removal", func() bool { return len(in.lines.Items()) == 2 && !in.exists("crashed") })
	in.await("bad.gz", "failed")
	_, err = writer.WriteString("two\n")
	in.must(err)
	in.must(writer.Close())
	in.until("removal", func() bool { return !in.exists("held") })
	in.expectFinally("one", "two", "left by a crash")
	if !in.exists("bad.gz") {
		t.Error("a failed file was removed")
	}
}

func TestAfterFollowsTheCommit(t *testing.T) {
	in := newInbox(t)
	in.input.After.Delete = true
	in.write("a", "a")
	in.write("b.gz", "\x1f\x8b damaged beyond repair")
	if _, err := in.read(); err == nil || !in.exists("a") {
		t.Fatalf("a failed run gave %v or removed its input", err)
	}
	in.must(os.Remove(in.path("b.gz")))
	in.state.CrashAt(1)
	if err := in.state.Run(t.Context(), flow.Options{}, in.build(in.input)); err == nil || !in.exists("a") {
		t.Fatalf("a crashed run gave %v or removed its input", err)
	}
	if got, err := in.read(); err != nil || len(got) != 1 || in.exists("a") {
		t.Fatalf("got %q, %v, or the input is still there", got, err)
	}
}

func TestMoveJustBeforeACrashIsBooked(t *testing.T) {
	in := newInbox(t)
	in.input.ReadyMarker = ".ok"
	in.write("a", "a\n")
	in.write("a.ok", "")
	in.replay()
	in.input.After.MoveTo = in.TempDir()
	in.must(os.Rename(in.path("a"), filepath.Join(in.input.After.MoveTo, "a")))
	in.replay()
	if in.exists("a.ok") {
		t.Error("the marker would release the next file")
	}
	in.withStore(func(store checkpoint.Store) {
		_, err := filesource.Redo(in.Context(), store, filesource.Selection{})
		in.must(err)
	})
	in.replay()
	in.expect("a", "a")
}

// dying is the local file system of a process that dies as it removes a file.
type dying struct {
	*localfs.FS
	removes bool
	dead    *atomic.Bool
}

func newDying(removes bool) dying { return dying{new(localfs.FS), removes, new(atomic.Bool)} }

func (d dying) Stat(ctx context.Context, path string) (filestore.Info, error) {
	if d.dead.Load() {
		return filestore.Info{}, errors.New("died")
	}
	return d.FS.Stat(ctx, path)
}

func (d dying) Remove(ctx context.Context, info filestore.Info) error {
	if d.removes {
		_ = d.FS.Remove(ctx, info)
	}
	d.dead.Store(true)
	return errors.New("died")
}

func TestRemovalThatWasNeverBooked(t *testing.T) {
	for name, c := range map[string]struct {
		removes bool
		then    string
		want    []string
	}{
		"same bytes arrive":  {true, "1\n", []string{"1", "1"}},
		"more bytes arrive":  {true, "1\n2\n", []string{"1", "1", "2"}},
		"still there":        {false, "", []string{"1"}},
		"still there, grown": {false, "2\n", []string{"1", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			in.input.After.Delete = true
			in.input.Stores = []filestore.Store{newDying(c.removes)}
			in.write("a", "1\n")
			if in.state.Run(t.Context(), flow.Options{}, in.build(in.input)) == nil {
				t.Fatal("the run survived")
			}
			in.input.Stores = nil
			in.append("a", c.then)
			in.replay()
			equal(t, in.lines.Items(), c.want)
			if in.exists("a") {
				t.Error("the file was not removed")
			}
		})
	}
}

// readOnly is a file system that records no births, and refuses removals.
type readOnly struct{ *localfs.FS }

func (readOnly) Remove(context.Context, filestore.Info) error { return os.ErrPermission }

func (r readOnly) Stat(ctx context.Context, path string) (filestore.Info, error) {
	info, err := r.FS.Stat(ctx, path)
	info.Unique = false
	return info, err
}

func (r readOnly) List(ctx context.Context, listing filestore.ListOptions, visit func(filestore.Info) error) error {
	return r.FS.List(ctx, listing, func(info filestore.Info) error { info.Unique = false; return visit(info) })
}

func TestFileThatCannotBeRemovedIsReadOn(t *testing.T) {
	in := newInbox(t)
	in.input.After.Delete, in.input.Stores = true, []filestore.Store{readOnly{new(localfs.FS)}}
	for _, line := range []string{"1\n", "2\n"} {
		in.append("a", line)
		if err := in.state.Run(t.Context(), flow.Options{}, in.build(in.input)); !errors.Is(err, os.ErrPermission) {
			t.Fatalf("the run ended with %v", err)
		}
	}
	in.expect("1", "2")
}

// unsynced is a file system whose removals do not reach the disk.
type unsynced struct{ *localfs.FS }

func (u unsynced) Traits() filestore.Traits { return filestore.Traits{Mutable: u} }

func (unsynced) Sync(string) error { return errors.New("power cut") }

func TestRemovalIsBookedOnlyOnceItIsDurable(t *testing.T) {
	in := newInbox(t)
	in.input.After.Delete, in.input.Stores = true, []filestore.Store{unsynced{new(localfs.FS)}}
	in.write("a", "1\n")
	in.must(os.Link(in.path("a"), in.path(".on-disk")))
	if in.state.Run(t.Context(), flow.Options{}, in.build(in.input)) == nil {
		t.Fatal("the run survived")
	}
	in.rename(".on-disk", "a")
	in.input.Stores = nil
	in.replay()
	in.expect("1")
	if in.exists("a") {
		t.Error("the file was not removed")
	}
}

// blockOutput has the output block at the line "block" until unblock is called. The source's
// statistics are sent when it does.
func (in *inbox) blockOutput() (_ <-chan *flow.StageStats, unblock func()) {
	blocked, stats := make(chan struct{}), make(chan *flow.StageStats, 1)
	in.source = func(p *flow.Pipeline, input filesource.Input) flow.Stream[string] {
		return flow.Serial(filesource.From(p, in.decoder, input), func(_ context.Context, in, out *flow.Batch[string]) error {
			out.Items = append(out.Items, in.Items...)
			if slices.Contains(in.Items, "block") {
				stats <- &p.Stages()[0].Stats
				<-blocked
			}
			return nil
		})
	}
	return stats, sync.OnceFunc(func() { close(blocked) })
}

func TestBacklogLeavesOutQueuedRotations(t *testing.T) {
	in := newInbox(t)
	stats, unblock := in.blockOutput()
	defer unblock()
	in.input.OldestFirst = true // so that the queue is not in path order
	for name, content := range map[string]string{"a": "block\n", "a.1": "1\n", "a.2": "2\n"} {
		in.write(name, content)
	}
	time.Sleep(2 * settle) // so that the first round queues all three
	in.watch()
	source := <-stats
	in.drop("b", "333\n")
	in.until("backlog", func() bool { return source.Backlog.Load() == 4 })
}

func TestBacklogGrowsWhileTheOutputIsBlocked(t *testing.T) {
	in := newInbox(t)
	stats, unblock := in.blockOutput()
	defer unblock()
	in.write("old", "1\n")
	in.watch()
	in.await("old", "done")
	in.drop("a", "block\n")
	source := <-stats
	in.rename("old", "renamed")
	in.append("a", "22\n")
	in.drop("b", "333\n")
	in.until("backlog", func() bool { return source.Backlog.Load() == 7 && source.BacklogSince.Load() != 0 })
	unblock()
	in.expect("1", "block", "22", "333")
	in.until("end of the backlog", func() bool { return source.Backlog.Load() == 0 && source.BacklogSince.Load() == 0 })
}
