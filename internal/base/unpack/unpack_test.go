package unpack

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/snappy"

	"github.com/streamer/streamer/internal/testutil/packtest"
)

func rows() string {
	var text strings.Builder
	for i := range 300 {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func stored(t testing.TB, name string) string {
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func written[W io.WriteCloser](newWriter func(io.Writer) W, content string) string {
	var file bytes.Buffer
	w := newWriter(&file)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return file.String()
}

func sized(size int) string { return string(binary.BigEndian.AppendUint32(nil, uint32(size))) }

func snappyBlock(content string) string {
	block := snappy.Encode(nil, []byte(content))
	return sized(len(block)) + string(block)
}

// read returns a file's content, or NAME=CONTENT; for each member. It gives up after a MiB.
func read(name, content string, options Options) (string, error) {
	source := io.Reader(strings.NewReader(content))
	if options.Size = int64(len(content)); options.Pipe {
		source = iotest.OneByteReader(source)
	}
	f, err := Open(name, source, options)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var text bytes.Buffer
	if !f.Type.IsArchive() {
		_, err := CopyAtMost(&text, f, 1<<20)
		return text.String(), err
	}
	archive, err := f.OpenArchive(strings.NewReader(content))
	if err != nil {
		return "", err
	}
	defer archive.Close()
	for err == nil && text.Len() < 1<<20 {
		var m Member
		if m, err = archive.Next(); err == nil {
			text.WriteString(m.Name + "=")
			if err = m.Err; err == nil {
				_, err = CopyAtMost(&text, m, 1<<20)
			}
			text.WriteByte(';')
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return text.String(), err
}

// compressed returns files that hold rows(), by name.
func compressed(t testing.TB) map[string]string {
	all := rows()
	a, b := all[:500], all[500:]
	return map[string]string{
		"gzip": packtest.Gzip(all), "padded": packtest.Gzip(a) + "\x00\x00\x00" + packtest.Gzip(b) + strings.Repeat("\x00", 5000),
		"xz": stored(t, "rows.txt.xz"), "bzip2": stored(t, "rows.txt.bz2"), "lz4": stored(t, "rows.txt.lz4"), "legacy": stored(t, "legacy.lz4"),
		"zlib": written(zlib.NewWriter, a) + written(zlib.NewWriter, b), "snappy": written(snappy.NewBufferedWriter, all),
		"nested.bz2": packtest.Gzip(stored(t, "rows.txt.xz")),
		"java":       javaSnappyMagic + sized(1) + sized(1) + snappyBlock(a) + javaSnappyMagic + sized(1) + sized(1) + snappyBlock(b),
		"a.snappy":   sized(len(all)) + snappyBlock(a) + snappyBlock(b) + sized(0), "a.hsnappy.gz": packtest.Gzip(sized(len(all)) + snappyBlock(all)),
		"raw.snappy": string(snappy.Encode(nil, []byte(all))),
		"raw.deflate": written(func(w io.Writer) *flate.Writer {
			raw, _ := flate.NewWriter(w, flate.DefaultCompression)
			return raw
		}, all),
	}
}

var roomy = Options{MaxHeld: 1 << 30}

func TestCompressions(t *testing.T) {
	for name, content := range compressed(t) {
		for _, pipe := range []bool{false, true} {
			if got, err := read(name, content, Options{MaxHeld: 1 << 20, Pipe: pipe}); got != rows() || err != nil {
				t.Errorf("%s: got %.20q, %v", name, got, err)
			}
		}
		for cut := 12; cut < len(content); cut += 1 + (len(content)-cut)/5 {
			// Some framings cannot tell a cut between two blocks from the end.
			got, err := read(name, content[:cut], roomy)
			if err == nil && got != rows() && got != rows()[:500] && (got != "" || name != "java") {
				t.Errorf("%s cut at %d of %d: got %d bytes and no error", name, cut, len(content), len(got))
			}
		}
	}
	for _, name := range []string{"spark.csv.snappy", "spark.csv.lz4", "spark.csv.deflate"} {
		if got, err := read(name, stored(t, name), roomy); len(got) != 286 || !strings.HasPrefix(got, "id,amount,note\n1,10,\n") || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestLongWindowsHaveALimit(t *testing.T) {
	if got, err := read("a", stored(t, "long.zst"), roomy); got != rows() || err != nil {
		t.Errorf("got %.20q, %v", got, err)
	}
	if _, err := read("a", stored(t, "long.zst"), Options{MaxHeld: 1 << 27}); err == nil || !strings.Contains(err.Error(), "MaxFile") {
		t.Error(err)
	}
}

func TestTextStaysText(t *testing.T) {
	for _, content := range []string{"x^2,y\n1,2\n", "x\x01c\x01d\n", "x^" + rows(), "PAR1,PAR2\n", "BZh9 is no header\n", "a"} {
		for _, name := range []string{"a", "a.gz", "a.snappy", "a.lz4"} {
			if got, err := read(name, content, roomy); (got != content || err != nil) && (name != "a.snappy" || mayBeText(content)) {
				t.Errorf("%.20q as %s: got %.20q, %v", content, name, got, err)
			}
		}
	}
}

func TestArchives(t *testing.T) {
	for content, want := range map[string]string{
		packtest.StoredZip("d/", "", `d\a`, "1", "__MACOSX/d/._a", "x", "_SUCCESS", "", "../../b.gz", packtest.Gzip("2")): "d/a=1;b.gz=2;",
		packtest.Gzip(packtest.Tar("./a", "1", "in.zip", packtest.StoredZip("in.tar", packtest.Tar("b", "2")), "c", "3")): "a=1;in.zip!/in.tar!/b=2;c=3;",
		packtest.Tar("a", "1") + strings.Repeat("\x00", 9216) + packtest.Tar("b", "2"):                                    "a=1;b=2;",
		packtest.Gzip(packtest.StoredZip("a", "1")):                                                                       "a=1;",
		packtest.Tar("x^", "1"): "x^=1;",
		packtest.StoredZip():    "",
	} {
		if got, err := read("any", content, roomy); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	deep, deepZip := "a", "a"
	for range MaxDepth + 1 {
		deep, deepZip = packtest.Gzip(deep), packtest.StoredZip("a", deepZip)
	}
	half := packtest.StoredZip(slices.Repeat([]string{".a", ""}, MaxMembers/2)...)
	damaged := []byte(packtest.Gzip(packtest.Tar("a", "1")))
	damaged[len(damaged)-6]++
	for _, c := range [][2]string{
		{deep, "one inside another"}, {deepZip, "one inside another"}, {packtest.Tar("1", half, "2", half), "members"},
		{packtest.StoredZip("[Content_Types].xml", "", "xl/workbook.xml", ""), "Office"}, {packtest.StoredZip("mimetype", "application/vnd.oasis"), "Office"},
		{packtest.Tar("a", rows())[:700], "cut short"}, {packtest.StoredZip("a", rows())[:700], "cut short"}, {string(damaged), "checksum"},
		{packtest.Gzip("a") + "garbage after it", "damaged"},
	} {
		if _, err := read("any", c[0], roomy); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want %q", err, c[1])
		}
	}
}

func TestErrorsOfTheStorePassUnchanged(t *testing.T) {
	outage := errors.New("outage")
	for name, content := range compressed(t) {
		f, err := Open(name, io.MultiReader(strings.NewReader(content[:len(content)/2]), iotest.ErrReader(outage)), roomy)
		if err == nil {
			_, err = io.ReadAll(f)
			f.Close()
		}
		if err == nil || err.Error() != outage.Error() {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	names := []string{"a", "a.snappy", "a.lz4", "a.deflate"}
	seeds := []string{packtest.StoredZip("a", "1", "b.lz4", stored(f, "spark.csv.lz4")), packtest.Tar("a", "1", "b", packtest.StoredZip("c", "2")), stored(f, "spark.csv.lz4")}
	for _, content := range compressed(f) {
		seeds = append(seeds, content)
	}
	for _, content := range seeds {
		for name := range names {
			f.Add(content, uint8(name))
		}
	}
	f.Fuzz(func(t *testing.T, content string, name uint8) {
		got, err := read(names[name%4], content, Options{MaxHeld: 1 << 20})
		if err == nil && !Recognises(content) && name%4 == 0 && got != content {
			t.Errorf("got %q", got)
		}
	})
}
