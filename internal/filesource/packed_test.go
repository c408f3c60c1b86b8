package filesource_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/packtest"
)

func parquetNotes(t *testing.T, from, to int) (content string, want []string) {
	var file bytes.Buffer
	writer := parquet.NewGenericWriter[note](&file, parquet.MaxRowsPerRowGroup(2000))
	var rows []note
	for i := from; i < to; i++ {
		rows = append(rows, note{fmt.Sprint(i), fmt.Sprint("the text of row ", i)})
		want = append(want, rows[len(rows)-1].String())
	}
	_, err := writer.Write(rows)
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return file.String(), want
}

func TestPackedFilesKeepTheirPlaceAmongManySmallOnes(t *testing.T) {
	in := newInbox(t)
	var want []string
	for i := range 1500 {
		lines := numbered(fmt.Sprint("file ", i), 0, 2)
		content := text(lines)
		switch i {
		case 700:
			lines = numbered("large", 0, 20_000)
			content = packtest.Gzip(text(lines))
		case 701, 1499:
			content = packtest.Zip("a.log", content)
		}
		in.write(fmt.Sprintf("%04d.log", i), content)
		want = append(want, lines...)
	}
	got, err := in.read()
	in.must(err)
	equal(t, got, want)
	in.replay()
	in.replay()
	equal(t, in.lines.Items(), want)
}

func TestArchivesResumeExactlyOnce(t *testing.T) {
	a, b, c := numbered("a", 0, 25_000), numbered("b", 0, 15_000), numbered("c", 0, 15_000)
	members := []string{
		"a.log", strings.TrimSuffix(text(a), "\n"), "empty.log", "", "__MACOSX/._a.log", "\x00\x05\x16\x07", "picture.log", "\x89PNG\r\n\x1a\n",
		"b.log", packtest.Gzip(text(b)), "inner.zip", packtest.Zip("c.log", "\xff\xfe"+strings.Join(strings.Split(text(c), ""), "\x00")+"\x00"),
	}
	for name, content := range map[string]string{"a.zip": packtest.Zip(members...), "a.tar.gz": packtest.Gzip(packtest.Tar(members...)), "a.log": packtest.Tar(members...)} {
		for _, where := range []string{"local", "remote"} {
			t.Run(name+" "+where, func(t *testing.T) {
				in := newInbox(t)
				if where == "local" {
					in.write(name, content)
					in.input.After = filesource.After{Delete: true}
				} else {
					newBucket(in).put("in/"+name, object{content: content, tag: "1"})
				}
				in.replayThroughCrashes()
				in.replay()
				equal(t, in.lines.Items(), slices.Concat(a, b, c))
				in.expectRejects(name + "!/picture.log: this is a PNG image")
				if where == "local" && !in.exists(name) {
					t.Error("an archive with a failed member was deleted")
				}
			})
		}
	}
}

func TestParquetInArchivesResumes(t *testing.T) {
	first, want := parquetNotes(t, 0, 20_000)
	second, more := parquetNotes(t, 20_000, 30_000)
	for name, content := range map[string]string{"a.zip": packtest.Zip("1", first, "2", second), "a.parquet": packtest.Tar("1", packtest.Gzip(first), "2", second)} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			decodeAs(in, codec.Parquet[note](), note.String)
			in.write(name, content)
			in.replayThroughCrashes()
			equal(t, in.lines.Items(), slices.Concat(want, more))
		})
	}
}

func TestACutArchiveGoesOnOnceItIsWhole(t *testing.T) {
	in := newInbox(t)
	a, b := numbered("a", 0, 100), numbered("b", 0, 30_000)
	packed := packtest.Gzip(packtest.Tar("a.log", text(a), "b.log", text(b)))
	in.write("a.tgz", packed[:len(packed)/2])
	in.watch()
	in.await("a.tgz", "failed")
	in.drop("a.tgz", packed)
	in.await("a.tgz", "done")
	in.expectFinally(slices.Concat(a, b)...)
	in.expectRejects("cut short")
}

func TestAPackedFileWaitsForItsWriter(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	lines := numbered("a", 0, 1000)
	packed, writer := packtest.Gzip(text(lines)), in.open("delivery")
	in.watch()
	for i, part := range []string{packed[:1], packed[1:5], packed[5:500], packed[500:]} {
		_, err := writer.WriteString(part)
		in.must(err)
		in.drop(fmt.Sprint("other", i), "")
		in.await(fmt.Sprint("other", i), "done")
	}
	in.must(writer.Close())
	in.expectFinally(lines...)
	in.expectRejects()
}

func TestALogThatIsRotatedIntoAPackedFileIsNotRepeated(t *testing.T) {
	lines := numbered("a", 0, 200)
	for name, content := range map[string]string{"app.log.1.zip": packtest.Zip("app.log", text(lines)), "app.log.1": packtest.Gzip(text(lines))} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			in.write("app.log", text(lines[:100]))
			in.replay()
			in.drop(name, content)
			in.drop("app.log", "new\n")
			in.replay()
			in.expectFinally(append(slices.Clone(lines), "new")...)
			in.expectRejects()
		})
	}
}

func TestMembersCanBeExcluded(t *testing.T) {
	in := newInbox(t)
	in.input.Exclude = []string{"*.png", "docs", "old.zip"}
	in.write("a.zip", packtest.Zip("a.png", "\x89PNG\r\n", "docs/readme", "no\n", "old.zip", packtest.Zip("b.log", "no\n"), "a.log", "yes\n"))
	got, err := in.read()
	in.must(err)
	equal(t, got, []string{"yes"})
}
