package filesource_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"

	"github.com/klauspost/compress/zstd"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/localfs"
	"github.com/streamer/streamer/internal/testutil/packtest"
)

func TestConformance(t *testing.T) {
	for _, kind := range []string{"appended", "dropped", "compressed"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			err := flowtest.TestSource(func() flowtest.Source {
				in, count := &inbox{T: t, dir: t.TempDir()}, 0
				open := func(watch bool) func(*flow.Pipeline) flow.Stream[string] {
					return func(p *flow.Pipeline) flow.Stream[string] {
						return filesource.From(p, codec.Lines(), filesource.Input{Paths: []string{in.dir}, Watch: watch, Settle: 10 * time.Millisecond})
					}
				}
				return flowtest.Source{Read: open(false), Watch: open(true), Add: func(records []string) error {
					count++
					switch kind {
					case "appended":
						in.append("log", text(records))
					case "dropped":
						in.drop(fmt.Sprintf("%03d", count), text(records))
					default:
						in.drop(fmt.Sprintf("%03d.gz", count), packtest.Gzip(text(records)))
					}
					return nil
				}}
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestPathRules(t *testing.T) {
	in := newInbox(t)
	for _, name := range []string{
		"a.txt", "b.csv", "a,b", "x[1]", "sub/c.txt", "sub/deep/d.txt", "sub-e.txt", "out/part-0", "old.txt",
		".hidden", "_under", "_dir/f.txt", "sub/.g/h.txt", "i.txt.tmp", "j.PART", "day=1/k.txt", "day=2/l.txt",
	} {
		in.write(name, name)
	}
	in.must(os.Symlink(in.dir, in.path("sub/loop")))
	in.must(os.Symlink(in.path("a.txt"), in.path("alias")))
	in.must(os.Symlink(in.path("nowhere"), in.path("dangling")))
	in.must(os.Chtimes(in.path("old.txt"), time.Time{}, time.Unix(1000, 0)))
	for _, c := range []struct {
		paths string
		input filesource.Input
		want  string
	}{
		{"@", filesource.Input{Ignore: []string{in.path("out")}}, "a,b a.txt b.csv day=1/k.txt day=2/l.txt old.txt sub-e.txt sub/c.txt sub/deep/d.txt x[1]"},
		{"@/*.txt", filesource.Input{}, "a.txt old.txt sub-e.txt"},
		{"@/s?b", filesource.Input{Exclude: []string{"loop"}}, "sub/c.txt sub/deep/d.txt"},
		{"@/**/[c-f].txt", filesource.Input{}, "sub/c.txt sub/deep/d.txt"},
		{"@/[!a].*", filesource.Input{}, "b.csv"},
		{"@/{b.csv,sub/deep}", filesource.Input{}, "b.csv sub/deep/d.txt"},
		{"@/b.csv,@/{a,b}.*,file://@/a.txt", filesource.Input{}, "a.txt b.csv"},
		{"@/a,b @/x[1] @/.hidden @/i.txt.tmp @/_dir", filesource.Input{}, ".hidden _dir/f.txt a,b i.txt.tmp x[1]"},
		{"@", filesource.Input{Exclude: []string{"*.txt", "out/", "x*", "a*"}}, "b.csv"},
		{"@", filesource.Input{Until: time.Unix(1001, 0), Since: time.Unix(1000, 0)}, "old.txt"},
		{"@", filesource.Input{Until: time.Unix(1000, 0)}, ""},
		{"@/day=*", filesource.Input{Partitions: func(f []flow.Field) bool { return f[0] == flow.Field{Name: "day", Value: "2"} }}, "day=2/l.txt"},
	} {
		in.input = c.input
		in.input.Paths = strings.Fields(strings.ReplaceAll(c.paths, "@", in.dir))
		got, err := in.read()
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, %v; want %s", c.paths, got, err, c.want)
		}
	}
	in.input = filesource.Input{Paths: []string{in.dir}}
	if _, err := in.read(); err != nil || in.stats.Skipped.Load() != 2 || in.stats.Files.Load() != 11 || in.stats.Backlog.Load() != 0 {
		t.Errorf("%v; %d skipped, %d read, backlog %d", err, in.stats.Skipped.Load(), in.stats.Files.Load(), in.stats.Backlog.Load())
	}
	in.write("table/_delta_log/0.json", "{}")
	for path, cause := range map[string]string{
		in.path("none"): "no such file", in.path("*.none"): "no file matches", in.path("[a"): "not a valid glob",
		in.path("table"): "Delta", in.dir: "Delta", "ftp://host/a": "known kind of URL",
	} {
		in.input.Paths = []string{path}
		if _, err := in.read(); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %s", path, err, cause)
		}
	}
}

func TestSparkCounts(t *testing.T) {
	data := "../../../shared/data/retail_db/"
	if _, err := os.Stat(data); err != nil {
		t.Skip("the public test data is absent")
	}
	in := newInbox(t)
	for path, want := range map[string]int{
		"categories": 58, "categories-multipart": 58, "categories-multipart/*00001": 33, "categories-multipart/part-m-0000[!1]": 25,
		"categories," + data + "departments": 64, "{categories,departments}": 64, "orders_permissions": 68883,
	} {
		in.input.Paths = []string{data + path}
		if got, err := in.read(); err != nil || len(got) != want {
			t.Errorf("%s: %d lines, %v; want %d", path, len(got), err, want)
		}
	}
}

func inUTF16(content string) string {
	encoded := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(content)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

// encodings store a text in each way that has its own path through the source.
var encodings = map[string]func(string) string{
	"plain.txt":  func(s string) string { return s },
	"bom.txt":    func(s string) string { return "\ufeff" + s },
	"utf16.txt":  inUTF16,
	"members.GZ": func(s string) string { return packtest.Gzip(s[:len(s)/2]) + packtest.Gzip(s[len(s)/2:]) },
	"utf16.gz":   func(s string) string { return packtest.Gzip(inUTF16(s)) },
	"a.1.zst": func(s string) string {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
		return string(encoder.EncodeAll([]byte(s), nil))
	},
}

func TestOriginsAndOrder(t *testing.T) {
	in := newInbox(t)
	var want []string
	for _, count := range []int{3, 25_000} {
		for _, name := range slices.Sorted(func(yield func(string) bool) {
			for name := range encodings {
				yield(fmt.Sprintf("n=%05d/%s", count, name))
			}
		}) {
			lines := numbered("é", 0, count)
			in.write(name, encodings[filepath.Base(name)](strings.Join(lines, "\r\n")))
			offset := 0
			if strings.Contains(name, "bom") {
				offset = 3
			}
			for i, line := range lines {
				want = append(want, fmt.Sprintf("%s [{n %05d}] %d %s", in.path(name), count, i+1, line))
				if !strings.Contains(name, "utf16") {
					want[len(want)-1] += fmt.Sprint(" at ", offset)
				}
				offset += len(line) + 2
			}
		}
	}
	for _, interleave := range []bool{false, true} {
		var got flowtest.Recorder[string]
		p := flow.New(flow.Options{Workers: 4})
		lines := filesource.From(p, codec.Lines(), filesource.Input{Paths: []string{in.dir}, Interleave: interleave})
		got.Record(flow.Serial(lines, func(_ context.Context, in, out *flow.Batch[string]) error {
			for i, line := range in.Items {
				at := in.Origin(i)
				line = fmt.Sprintf("%s %v %d %s", at.File.Path, at.File.Fields, at.Line, line)
				if !strings.Contains(line, "utf16") {
					line += fmt.Sprint(" at ", at.Offset)
				}
				out.Items = append(out.Items, line)
			}
			return nil
		}))
		in.must(p.Run(t.Context()))
		items := got.Items()
		if interleave {
			path := func(item string) string { before, _, _ := strings.Cut(item, " ["); return before }
			slices.SortStableFunc(items, func(a, b string) int { return strings.Compare(path(a), path(b)) })
		}
		equal(t, items, want)
	}
}

func TestResumesMidFile(t *testing.T) {
	lines := numbered("é", 0, 30_000)
	for name, encode := range encodings {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			in.write(name, encode(text(lines)))
			in.replayThroughCrashes()
			equal(t, in.lines.Items(), lines)
		})
	}
}

func TestStdin(t *testing.T) {
	in := newInbox(t)
	in.input.Paths = []string{"-"}
	for _, wrap := range []func(io.Reader) io.Reader{iotest.DataErrReader, iotest.OneByteReader, iotest.HalfReader} {
		for _, content := range []string{"a\r\n\nb", "\ufeffa\n\nb\n", inUTF16("a\n\nb")} {
			in.input.Stdin = wrap(strings.NewReader(content))
			got, err := in.read()
			in.must(err)
			equal(t, got, []string{"a", "", "b"})
		}
	}
}

func TestStdinBesideWatchedFiles(t *testing.T) {
	in := newInbox(t)
	reader, writer := io.Pipe()
	defer writer.Close()
	in.input.Paths, in.input.Stdin = append(in.input.Paths, "-"), reader
	in.watch()
	_, err := writer.Write([]byte("p\n"))
	in.must(err)
	in.drop("a", "filed\n")
	in.expect("p", "filed")
}

func TestOversizeRecords(t *testing.T) {
	in := newInbox(t)
	in.decoder = codec.Lines(codec.Options{MaxRecord: 300_000})
	in.write("a", "one\n"+strings.Repeat("x", 2<<20)+"\r\ntwo\n")
	in.write("b.gz", packtest.Gzip(strings.Repeat("x", 4<<20)))
	in.write("c", "three\n"+strings.Repeat("y", 290_000)+"\n")
	in.replay()
	in.expectFinally("one", "two", "three", strings.Repeat("y", 290_000))
	in.expectRejects("a:2: no end of the record", "b.gz:1: no end of the record")
	if at := in.rejects.Items()[0].Offset; at != 4 {
		t.Errorf("offset %d", at)
	}
}

func TestBadFileStopsARunWithoutRejects(t *testing.T) {
	in := newInbox(t)
	in.write("a", "fine\n")
	for _, name := range []string{"b.gz", "b.zst", "b.bz2"} {
		for _, content := range []string{"", "\x1f", "\x1f\x8b not compressed at all"} {
			in.write(name, content)
			if got, err := in.read(); err == nil || !strings.Contains(err.Error(), name+": the ") || got != nil {
				t.Errorf("%s holding %q: got %q, %v", name, content, got, err)
			}
		}
		in.must(os.Remove(in.path(name)))
	}
}

func TestFailedFileIsReadOnWhenItChanges(t *testing.T) {
	in := newInbox(t)
	lines := numbered("a", 0, 20_000)
	packed := packtest.Gzip(text(lines))
	in.write("a.gz", packed[:len(packed)/2])
	in.watch()
	in.await("a.gz", "failed")
	if cause := in.receipt("a.gz").Cause; !strings.Contains(cause, "cut short") {
		t.Errorf("cause %q", cause)
	}
	in.watch()
	in.drop("b", "b\n")
	in.await("b", "done")
	in.drop("a.gz", packed)
	in.await("a.gz", "done")
	in.expectFinally(append(lines, "b")...)
	in.expectRejects("cut short")
}

func TestDiscover(t *testing.T) {
	in := newInbox(t)
	in.write("k=1/a", "a")
	in.write("k=2/b", "b")
	found, err := filesource.Discover(t.Context(), in.input)
	if err != nil || len(found) != 2 || found[1].Name != in.path("k=2/b") || found[1].Size != 1 {
		t.Fatalf("found %v, %v", found, err)
	}
}

// deniedFolder lists its folder "denied" as one that cannot be read.
type deniedFolder struct{ *localfs.FS }

func (d deniedFolder) List(ctx context.Context, options filestore.ListOptions, visit func(filestore.Info) error) error {
	if err := visit(filestore.Info{Path: options.Folder + "/denied", Err: fs.ErrPermission}); err != nil {
		return err
	}
	return d.FS.List(ctx, options, visit)
}

func TestUnreadableFolderThatMayHoldInputFails(t *testing.T) {
	in := newInbox(t)
	in.input.Stores = []filestore.Store{deniedFolder{new(localfs.FS)}}
	in.write("a/1.txt", "1\n")
	in.write("2.txt", "2\n")
	for glob, fails := range map[string]bool{"": true, "*/*.txt": true, "**/*.txt": true, "a*/*.txt": false, "*.txt": false} {
		in.input.Paths = []string{in.path(glob)}
		if _, err := in.read(); (err != nil) != fails {
			t.Errorf("%q gave %v", glob, err)
		}
	}
}
