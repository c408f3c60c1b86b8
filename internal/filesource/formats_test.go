package filesource_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/packtest"
)

// decodeAs has an inbox read its files with a decoder of any type.
func decodeAs[T any](in *inbox, decoder flow.Decoder[T], show func(T) string) {
	in.source = func(p *flow.Pipeline, input filesource.Input) flow.Stream[string] {
		return flow.Serial(filesource.From(p, decoder, input), func(_ context.Context, in *flow.Batch[T], out *flow.Batch[string]) error {
			for _, item := range in.Items {
				out.Items = append(out.Items, show(item))
			}
			return nil
		})
	}
}

type note struct{ ID, Text string }

func (n note) String() string { return n.ID + ":" + n.Text }

func showFile(f codec.File) string { return filepath.Base(f.Path) + ":" + string(f.Content) }

func TestQuotedLineEndsAtSeamsAndRestarts(t *testing.T) {
	in := newInbox(t)
	decodeAs(in, codec.CSV[note](), note.String)
	var want []string
	content := strings.Builder{}
	content.WriteString("text;id\n")
	for i := range 3000 {
		lookalike := strings.Repeat("looks like;a row\n", i%60) + "end"
		fmt.Fprintf(&content, "\"%s\";%d\n", lookalike, i)
		want = append(want, fmt.Sprint(i, ":", lookalike))
	}
	in.write("a.csv", content.String())
	in.replayThroughCrashes()
	equal(t, in.lines.Items(), want)
}

func TestHeaderArrivesInBits(t *testing.T) {
	in := newInbox(t)
	decodeAs(in, codec.CSV[note](), note.String)
	in.input.Settle = time.Hour
	in.write("a.csv", "")
	in.watch()
	for _, bit := range []string{"te", "xt,id\n", "\"one\n", "two\",1\n"} {
		in.append("a.csv", bit)
		info, err := os.Stat(in.path("a.csv"))
		in.must(err)
		in.until("look at "+bit, func() bool { return in.receipt("a.csv").Size == info.Size() })
	}
	in.expectFinally("1:one\ntwo")
	in.expectRejects()
}

func TestFileThatLacksAColumnFailsUntilMended(t *testing.T) {
	in := newInbox(t)
	decodeAs(in, codec.CSV[note](), note.String)
	in.write("a.csv", "id,other\n"+strings.Repeat("1,x\n", 200_000))
	in.write("b.csv", packtest.Zip("[Content_Types].xml", "<Types/>"))
	in.watch()
	in.await("a.csv", "failed")
	in.await("b.csv", "failed")
	in.watch()
	in.drop("a.csv", "id,text\n1,a\n")
	in.drop("b.csv", "id,text\n2,b\n")
	in.expectFinally("1:a", "2:b")
	in.expectRejects("a.csv", "spreadsheet")
}

func TestWholeFilesWaitUntilFinished(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	decodeAs(in, codec.Files(), showFile)
	large := strings.Repeat("large", 100_000)
	writer := in.open("slow")
	in.watch()
	for i, other := range [][2]string{{"empty", ""}, {"large", large}, {"packed.gz", packtest.Gzip("packed")}} {
		_, err := fmt.Fprint(writer, i, "\n")
		in.must(err)
		in.drop(other[0], other[1])
		in.await(other[0], "done")
	}
	in.must(writer.Close())
	want := []string{"empty:", "large:" + large, "packed.gz:packed", "slow:0\n1\n2\n"}
	in.expectFinally(want...)
	in.drop("large", large)
	in.append("slow", "3")
	in.replay()
	in.expectFinally(append(want, "slow:0\n1\n2\n3")...)
}

func TestInflatedWholeFileHasALimit(t *testing.T) {
	in := newInbox(t)
	decodeAs(in, codec.Files(), showFile)
	in.input.MaxFile = 1 << 20
	in.write("bomb.gz", packtest.Gzip(strings.Repeat("0", 1<<20+1)))
	if _, err := in.read(); err == nil || !strings.Contains(err.Error(), "MaxFile") {
		t.Fatal(err)
	}
}

// replayThroughCrashes crashes every run after its second save or so.
func (in *inbox) replayThroughCrashes() {
	for {
		in.state.CrashAt(6)
		err := in.state.Run(in.Context(), flow.Options{Workers: 1, Interval: time.Nanosecond}, in.build(in.input))
		if !errors.Is(err, flowtest.ErrCrash) {
			in.must(err)
			return
		}
	}
}

func TestParquetResumesMidFile(t *testing.T) {
	var want []string
	var content bytes.Buffer
	writer := parquet.NewGenericWriter[note](&content, parquet.MaxRowsPerRowGroup(2000))
	for i := range 20_000 {
		row := note{fmt.Sprint(i), fmt.Sprint("the text of row ", i)}
		if _, err := writer.Write([]note{row}); err != nil {
			t.Fatal(err)
		}
		want = append(want, row.String())
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	for _, where := range []string{"local", "compressed", "remote"} {
		t.Run(where, func(t *testing.T) {
			in := newInbox(t)
			decodeAs(in, codec.Parquet[note](), note.String)
			switch where {
			case "local":
				in.write("a.parquet", content.String())
			case "compressed":
				in.write("a.parquet.gz", packtest.Gzip(content.String()))
			default:
				newBucket(in).put("in/a.parquet", object{content: content.String(), tag: "1"})
			}
			in.replayThroughCrashes()
			equal(t, in.lines.Items(), want)
		})
	}
}
