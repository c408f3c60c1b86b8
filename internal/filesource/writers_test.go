package filesource_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/packtest"
	"github.com/streamer/streamer/operators"
)

// start returns once the source is watching.
func (in *inbox) start() {
	in.Helper()
	in.drop("empty", "")
	in.watch()
	in.until("a first listing", func() bool { return in.receipt("empty").Status != "" })
}

// outlastSettling returns once the source has looked at every file after a pause longer than Settle.
func (in *inbox) outlastSettling() {
	in.Helper()
	time.Sleep(2 * in.input.Settle)
	name := fmt.Sprint("empty", time.Now().UnixNano())
	in.drop(name, "")
	in.until("a later listing", func() bool { return !in.receipt(name).Committed.IsZero() })
}

func (in *inbox) writeAt(file *os.File, content string, offset int) {
	in.Helper()
	_, err := file.WriteAt([]byte(content), int64(offset))
	in.must(err)
}

func (in *inbox) openInPlace(name string) *os.File {
	file, err := os.OpenFile(in.path(name), os.O_WRONLY|os.O_CREATE, 0o666)
	in.must(err)
	in.Cleanup(func() { _ = file.Close() })
	return file
}

// withAndWithoutEvents runs a test also as on a network file system. There, nothing that
// needs a finished file happens before expectFinally.
func withAndWithoutEvents(t *testing.T, test func(in *inbox)) {
	needLinux(t)
	t.Parallel()
	for _, noEvents := range []bool{false, true} {
		t.Run(fmt.Sprint("no events ", noEvents), func(t *testing.T) {
			in := newInbox(t)
			in.input.NoEvents = noEvents
			test(in)
		})
	}
}

func TestFileThatIsRenamedInIsFinishedAtOnce(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.input.Settle, in.input.Poll = time.Hour, time.Hour
	in.start()
	in.drop("a", "1\n2")
	in.drop("b.gz", packtest.Gzip("3"))
	in.write("c.tmp", "4")
	in.rename("c.tmp", "c")
	in.write(".batch/deep/d", "5")
	in.rename(".batch", "batch")
	in.drop("a", "1\n2")
	in.expect("1", "2", "3", "4", "5")
}

func TestReopenedLogIsNotTorn(t *testing.T) {
	withAndWithoutEvents(t, func(in *inbox) {
		in.start()
		for _, text := range []string{"one\n", "tw", "o\nthr", "ee\n"} {
			in.append("a", text)
			in.outlastSettling()
		}
		in.expectFinally("one", "two", "three")
		in.expectRejects()
	})
}

func TestClosedFileThatLooksCutIsNotTorn(t *testing.T) {
	type row struct{ Text string }
	withAndWithoutEvents(t, func(in *inbox) {
		in.source = func(p *flow.Pipeline, input filesource.Input) flow.Stream[string] {
			return operators.Map(filesource.From(p, codec.CSV[row](), input), func(r row) string { return r.Text })
		}
		in.start()
		long := strings.Repeat("x", 4096-len("text,n\n"))
		in.write("quoted.csv", "text,n\none,1\n\"two\n")
		in.write("buffered.csv", "text,n\n"+long)
		in.outlastSettling()
		in.append("quoted.csv", "lines\",2\n")
		in.append("buffered.csv", "x,3\n")
		in.expectFinally("one", "two\nlines", long+"x")
		in.expectRejects()
	})
}

func TestUnseenWriterIsWaitedFor(t *testing.T) {
	in := newInbox(t)
	in.input.NoEvents, in.input.Stall = true, time.Second
	began := time.Now()
	in.write("a", "one\ntwo")
	in.watch()
	in.expect("one", "two")
	if took := time.Since(began); took < in.input.Stall-20*time.Millisecond { // a file's times are coarse
		t.Errorf("the last line was read after %v", took)
	}
}

func TestCompleteCompressedFileNeedsNoOtherEvidence(t *testing.T) {
	in := newInbox(t)
	in.input.NoEvents = true
	whole := packtest.Gzip(text(numbered("b", 0, 1000)))
	in.write("a.gz", packtest.Gzip("a"))
	in.write("b.gz", whole[:len(whole)/2])
	in.watch()
	in.expect("a")
	in.outlastSettling()
	in.append("b.gz", whole[len(whole)/2:])
	in.expectFinally(append(numbered("b", 0, 1000), "a")...)
	in.expectRejects()
}

func TestRangesOutOfOrder(t *testing.T) {
	for _, count := range []int{40, 40_000} {
		for _, order := range [][]int{{0, 2, 1, 3}, {3, 2, 1, 0}} {
			for _, preallocated := range []bool{false, true} {
				t.Run(fmt.Sprint(count, order, preallocated), func(t *testing.T) {
					withAndWithoutEvents(t, func(in *inbox) {
						want := numbered("row", 0, count)
						content := text(want)
						in.start()
						file := in.openInPlace("a")
						if preallocated {
							in.must(file.Truncate(int64(len(content))))
						}
						for _, i := range order {
							from, to := i*len(content)/4, (i+1)*len(content)/4
							in.writeAt(file, content[from:to], from)
							in.outlastSettling()
						}
						in.must(file.Close())
						in.expectFinally(want...)
						in.expectRejects()
					})
				})
			}
		}
	}
}

func TestHoleThatStaysInAGrowingLogIsReported(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.input.Stall = 2 * settle
	writer := in.open("a")
	_, err := writer.WriteString(text(numbered("before", 0, 3000)) + strings.Repeat("\x00", 600) + "\n")
	in.must(err)
	in.watch()
	in.until("a line after the hole", func() bool {
		_, err := writer.WriteString("after\n")
		in.must(err)
		return slices.Contains(in.lines.Items(), "after")
	})
	in.expectRejects("NUL bytes")
	in.stop()
	if got := in.stats.Suspected.Load(); got != 1 {
		t.Errorf("%d suspected faults were counted", got)
	}
}

func TestCopytruncateUnderAWriterThatDoesNotAppend(t *testing.T) {
	withAndWithoutEvents(t, func(in *inbox) {
		writer := in.openInPlace("app.log")
		var want []string
		log := func() {
			lines := numbered("line", len(want), len(want)+3000)
			_, err := writer.WriteString(text(lines))
			in.must(err)
			want = append(want, lines...)
		}
		in.watch()
		for round := range 3 {
			log()
			in.expect(want...)
			log()
			content, err := os.ReadFile(in.path("app.log"))
			in.must(err)
			in.write(fmt.Sprint("app.log-2024010", round), string(content))
			in.must(writer.Truncate(0))
		}
		log()
		in.expect(want...)
		in.must(writer.Close())
		in.expectFinally(want...)
		in.expectRejects()
	})
}

func TestLeadingHoleIsSkippedInEveryKindOfRun(t *testing.T) {
	in := newInbox(t)
	hole, lines := strings.Repeat("\x00", 300_000), numbered("line", 0, 10_000)
	in.write("a", hole[:10]+"small\n")
	in.write("b", hole+text(lines))
	in.write("c.gz", packtest.Gzip(hole+"compressed\n"))
	want := slices.Concat([]string{"small"}, lines, []string{"compressed"})
	got, err := in.read()
	in.must(err)
	equal(t, got, want)
	in.replay()
	in.append("b", "more\n")
	in.replay()
	in.expect(append(want, "more")...)
}

func TestPausedRewriteIsReadOnce(t *testing.T) {
	withAndWithoutEvents(t, func(in *inbox) {
		old, other := numbered("old", 0, 3000), numbered("new", 0, 3000)
		in.write("a", text(old))
		in.watch()
		in.expect(old...)
		file, content := in.openInPlace("a"), text(other)
		for i := range 3 {
			from, to := i*len(content)/3, (i+1)*len(content)/3
			in.writeAt(file, content[from:to], from)
			in.outlastSettling()
		}
		in.must(file.Close())
		if in.input.NoEvents {
			in.input.Stall = settle
			in.watch()
		}
		in.expectFinally(slices.Concat(old, other)...)
	})
}

func TestRewrittenMiddleOfAFileThatAlsoGrows(t *testing.T) {
	for _, count := range []int{1000, 100_000} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			in := newInbox(t)
			in.input.Stall = settle
			old, next := numbered("row", 0, count), numbered("row", 0, count+100)
			next[count/2] = strings.ToUpper(next[count/2])
			in.write("a", text(old))
			in.watch()
			in.expect(old...)
			in.outlastSettling()
			file := in.openInPlace("a")
			in.writeAt(file, text(next), 0)
			in.must(file.Close())
			in.expectFinally(slices.Concat(old, next)...)
		})
	}
}

func TestWaitingFileThatVanishesIsReported(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	for _, name := range []string{"a.gz", "b.gz"} {
		_, err := in.open(name).WriteString(packtest.Gzip("1\n"))
		in.must(err)
	}
	in.watch()
	in.await("a.gz", "waiting")
	in.await("b.gz", "waiting")
	in.rename("b.gz", "c.gz")
	in.must(os.Remove(in.path("a.gz")))
	in.expectRejects("a.gz: the file vanished")
	in.outlastSettling()
	in.expectRejects("a.gz: the file vanished")
}

func TestBinaryFileFailsWithoutWaitingForItsHoles(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.start()
	in.write("a.7z", "7z\xbc\xaf\x27\x1c"+strings.Repeat("\xe6\xd6\xb4\x00\x00", 100_000))
	in.await("a.7z", "failed")
	in.expectRejects("not text")
}
