package filesource_test

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/packtest"
)

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file has a writer")
	}
}

func TestCompleteFilesNeedNeitherPollNorSettle(t *testing.T) {
	in := newInbox(t)
	in.input.Settle, in.input.Poll = time.Hour, time.Hour
	in.drop("first", "0\n")
	in.watch()
	in.expect("0")
	in.drop("orders-2024-01-02.txt", "1\n")
	in.drop("new/deep/b", "2\n")
	in.append("first", "3\n")
	in.expect("0", "1", "2", "3")
	in.must(os.Remove(in.path("first")))
	in.drop("reuses-the-inode", "0\n3\n")
	in.expect("0", "1", "2", "3", "0", "3")
}

func TestEqualFilesAreAllRead(t *testing.T) {
	in := newInbox(t)
	in.write("a", "head\nrow\n")
	in.write("b", "head\nrow\n")
	in.write("c", "head\n")
	in.must(os.Link(in.path("c"), in.path("d")))
	in.watch()
	in.expectFinally("head", "row", "head", "row", "head", "head")
}

func TestLastRecordWaitsForItsWriter(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	writer := in.open("a")
	_, err := writer.WriteString("one\ntw")
	in.must(err)
	in.watch()
	in.expect("one")
	in.drop("later", "settled") // by when a has settled too
	in.expectFinally("one", "settled")
	in.start()
	in.outlastSettling()
	_, err = writer.WriteString("o\nthree")
	in.must(err)
	in.must(writer.Close())
	in.expectFinally("one", "settled", "two", "three")
	in.expectRejects()
}

func TestContinuedRecordIsRejected(t *testing.T) {
	in := newInbox(t)
	in.write("a", "one\ntw")
	in.write("b", "uno\r")
	in.write("c", "eins")
	in.replay()
	in.append("a", "o\nthree\n")
	in.append("b", "\ndos\n")
	in.append("c", "\nzwei\n")
	in.watch()
	in.expectFinally("one", "tw", "three", "uno", "dos", "eins", "zwei")
	in.expectRejects("a:2: the file's last record was read as finished")
	if r := in.rejects.Items()[0]; string(r.Record) != "o" || r.Offset != 6 {
		t.Errorf("rejected %q at %d", r.Record, r.Offset)
	}
}

func TestPendingMultilineRecordSurvivesARestart(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.decoder = codec.Lines(codec.Options{RecordStart: "^#"})
	writer := in.open("a")
	_, err := writer.WriteString("#1\n#2\n at\n")
	in.must(err)
	in.replay()
	in.expect("#1")
	_, err = writer.WriteString(" by\n#3\n")
	in.must(err)
	in.must(writer.Close())
	in.replay()
	in.append("a", " late\n#4\n")
	in.replay()
	in.expectFinally("#1", "#2\n at\n by", "#3", "#4")
	in.expectRejects("continued")
}

func TestIdentity(t *testing.T) {
	old := numbered("old", 0, 200)
	other := numbered("new", 0, 200)
	middle := slices.Clone(old)
	middle[100] = strings.ToUpper(middle[100])
	ending := slices.Concat(old[:199], other[199:], other)
	for name, c := range map[string]struct {
		change func(in *inbox)
		more   []string
	}{
		"renamed":         {func(in *inbox) { in.rename("a", "b") }, nil},
		"renamed, grown":  {func(in *inbox) { in.rename("a", "b"); in.append("b", "more\n") }, []string{"more"}},
		"touched":         {func(in *inbox) { in.must(os.Chtimes(in.path("a"), time.Time{}, time.Now().Add(time.Hour))) }, nil},
		"copied over":     {func(in *inbox) { in.write("a", text(old)) }, nil},
		"replaced, same":  {func(in *inbox) { in.drop("a", text(old)) }, nil},
		"replaced, more":  {func(in *inbox) { in.drop("a", text(old)+"more\n") }, []string{"more"}},
		"replaced, other": {func(in *inbox) { in.drop("a", text(other)) }, other},
		"truncated":       {func(in *inbox) { in.write("a", "short\n") }, []string{"short"}},
		"regrown":         {func(in *inbox) { in.write("a", text(other)+"more\n") }, append(other[:200:200], "more")},
		"other ending":    {func(in *inbox) { in.write("a", text(ending)) }, ending},
		"recreated":       {func(in *inbox) { in.must(os.Remove(in.path("a"))); in.write("a", text(ending)) }, ending},
		"compressed":      {func(in *inbox) { in.drop("a.gz", packtest.Gzip(text(old)+"more\n")); in.must(os.Remove(in.path("a"))) }, []string{"more"}},
		"middle, backdated": {func(in *inbox) {
			before, err := os.Stat(in.path("a"))
			in.must(err)
			in.write("a", text(middle))
			in.must(os.Chtimes(in.path("a"), time.Time{}, before.ModTime()))
		}, middle},
	} {
		for _, mode := range []string{"running", "down", "replay"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				in := newInbox(t)
				in.write("a", text(old))
				in.watch()
				in.await("a", "done")
				if mode != "running" {
					in.stop()
				}
				c.change(in)
				switch mode {
				case "down":
					in.watch()
				case "replay":
					in.replay()
				}
				in.expectFinally(slices.Concat(old, c.more)...)
				in.expectRejects()
			})
		}
	}
}

func TestTruncationUnderABusyWriter(t *testing.T) {
	in := newInbox(t)
	want := numbered("old", 0, 1000)
	in.write("a", text(want))
	writer := in.open("a")
	in.watch()
	in.expect(want...)
	in.must(writer.Truncate(0))
	in.until("new line while the file never settles", func() bool {
		want = append(want, numbered("new", len(want), len(want)+1)...)
		_, err := writer.WriteString(want[len(want)-1] + "\n")
		in.must(err)
		return len(in.lines.Items()) > 1000
	})
	in.expectFinally(want...)
}

func TestOnChange(t *testing.T) {
	for name, policy := range map[string]filesource.OnChange{"skipped": filesource.IgnoreChange, "failed": filesource.FailOnChange} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			in.input.OnChange = policy
			in.write("a", "one\n")
			in.replay()
			in.append("a", "two\n")
			in.replay()
			in.write("a", "other\n")
			in.watch()
			in.await("a", name)
			in.expectFinally("one", "two")
			if policy == filesource.FailOnChange {
				in.expectRejects("rewritten")
			}
		})
	}
}

func TestRootComesAndGoes(t *testing.T) {
	in := newInbox(t)
	in.input.KeepReceipts = time.Millisecond
	in.must(os.Remove(in.dir))
	in.watch()
	in.drop("a", "a\n")
	in.await("a", "done")
	// An empty folder in its place is what an unmounted volume looks like.
	in.must(os.Rename(in.dir, in.dir+".away"))
	for _, name := range []string{"b", "c"} {
		in.drop(name, name+"\n")
		in.await(name, "done")
		in.must(os.Remove(in.path(name)))
		in.until("forgetting of "+name, func() bool { return len(in.receipts()) == 1 })
	}
	in.must(os.Remove(in.dir))
	in.must(os.Rename(in.dir+".away", in.dir))
	in.await("a", "done")
	in.expectFinally("a", "b", "c")
}

func TestLinkedLogsAreReadOnce(t *testing.T) {
	in := newInbox(t)
	outside := t.TempDir() + "/0.log"
	in.must(os.WriteFile(outside, []byte("pod\n"), 0o666))
	in.must(os.Symlink(outside, in.path("pod.log")))
	in.write("monday", "1\n")
	in.watch()
	in.expect("pod", "1")
	in.must(os.Symlink("monday", in.path("current")))
	in.append("current", "2\n")
	in.append("pod.log", "no event\n")
	in.expect("pod", "1", "2", "no event")
	in.must(os.Rename(outside, outside+".1"))
	in.must(os.WriteFile(outside, []byte("rotated\n"), 0o666))
	in.expectFinally("pod", "1", "2", "no event", "rotated")
}

func TestVanishedFileIsReported(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	_, err := in.open("a").WriteString("one\ntw")
	in.must(err)
	in.watch()
	in.expect("one")
	in.must(os.Remove(in.path("a")))
	in.expectRejects("vanished")
	in.expectFinally("one")
	in.expectRejects("vanished")
}

func TestStartAtEnd(t *testing.T) {
	in := newInbox(t)
	in.input.StartAtEnd = true
	in.write("a", text(numbered("old", 0, 20_000)))
	in.write("b.gz", packtest.Gzip("old\n"))
	in.watch()
	in.await("b.gz", "skipped")
	in.await("a", "skipped")
	in.append("a", "appended\n")
	in.expect("appended")
	in.stop()
	in.write("c", "while down\n")
	in.rename("b.gz", "b.1.gz")
	in.watch()
	in.expectFinally("appended", "while down")
}

func TestReady(t *testing.T) {
	in := newInbox(t)
	in.input.ReadyMarker, in.input.Settle, in.input.Poll = ".done", time.Hour, time.Hour
	in.write("a", "a")
	in.write("b", "b")
	in.watch()
	in.await("a", "waiting")
	in.write("b.done", "marker\n")
	in.expectFinally("b")

	in.input.ReadyMarker, in.input.ReadySuccess = "", true
	in.write("job/k=1/part-0", "listed")
	in.write("job/k=1/part-1", "stray")
	in.watch()
	in.await("job/k=1/part-0", "waiting")
	in.drop("job/_SUCCESS", `{"streamer": 1, "parts": [{"name": "k=1/part-0"}]}`)
	in.expectFinally("b", "listed")
}

func TestLinkedFoldersAreReadOnce(t *testing.T) {
	in := newInbox(t)
	in.write("sub/a", "a\n")
	in.must(os.Symlink("sub", in.path("linked")))
	in.input.Paths = []string{in.path("linked"), in.dir}
	in.watch()
	in.expect("a")
	in.must(os.Symlink("..", in.path("sub/loop")))
	in.drop("sub/b", "b\n")
	in.append("sub/a", "more\n")
	in.expectFinally("a", "b", "more")
}

func TestLinkThatComesFirst(t *testing.T) {
	in := newInbox(t)
	in.write("monday", "1\n")
	in.must(os.Symlink("monday", in.path("current")))
	in.input.Exclude = []string{"monday"}
	in.replay()
	in.input.Exclude = nil
	in.append("monday", "2\n")
	in.replay()
	in.expectFinally("1", "2")
}

func TestMovedFolder(t *testing.T) {
	in := newInbox(t)
	in.write("a/deep/log", "1\n")
	in.watch()
	in.expect("1")
	in.rename("a", "b")
	in.append("b/deep/log", "2\n")
	in.expectFinally("1", "2")
}

func TestEventTimeWaitsForTheBacklogToSettle(t *testing.T) {
	in := newInbox(t)
	var before atomic.Int64 // the records before the first barrier that lets time advance
	in.source = func(p *flow.Pipeline, input filesource.Input) flow.Stream[string] {
		count := 0
		return flow.Serial(filesource.From(p, in.decoder, input), func(_ context.Context, in, out *flow.Batch[string]) error {
			count += len(in.Items)
			if in.Barrier != nil && in.Barrier.CaughtUp {
				before.CompareAndSwap(0, int64(count))
			}
			out.Items = append(out.Items, in.Items...)
			return nil
		})
	}
	in.input.Settle = time.Second
	in.write("a", "1\n2")
	in.write("b.gz", packtest.Gzip("3\n"))
	in.watch()
	in.until("catching up", func() bool { return before.Load() != 0 })
	if before.Load() != 3 {
		t.Errorf("caught up after %d records of 3", before.Load())
	}
}

func TestWholeFileWaitsForItsWriter(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.source = func(p *flow.Pipeline, input filesource.Input) flow.Stream[string] {
		return flow.Serial(filesource.From(p, codec.Files(), input), func(_ context.Context, in *flow.Batch[codec.File], out *flow.Batch[string]) error {
			for _, file := range in.Items {
				out.Items = append(out.Items, string(file.Content))
			}
			return nil
		})
	}
	writer := in.open("a")
	_, err := writer.WriteString("first half, ")
	in.must(err)
	in.write("b", "closed")
	in.replay()
	in.expect("closed")
	in.watch()
	in.await("a", "waiting")
	_, err = writer.WriteString("second half")
	in.must(err)
	in.must(writer.Close())
	in.expectFinally("closed", "first half, second half")
	in.expectRejects()
}
