package decode_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/flate"
	"compress/zlib"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

func logLines(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "2024-01-31T10:00:%02d INFO request %d took %d ms\n", i%60, i*7919, i*i%997)
	}
	return text.String()
}

func randomBytes(seed uint64, n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data) // it never fails
	return string(data)
}

// binaryFiles returns files by a word that the refusal must have.
func binaryFiles(t *testing.T) map[string][]string {
	made := func(write func(io.Writer) error) string {
		var file bytes.Buffer
		if err := write(&file); err != nil {
			t.Fatal(err)
		}
		return file.String()
	}
	stored := func(path string) string {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	log, picture := logLines(100), image.NewGray(image.Rect(0, 0, 64, 64))
	copy(picture.Pix, log)
	fill := func(w io.Writer, err error) error {
		if err == nil {
			_, err = io.WriteString(w, log)
		}
		if closer, ok := w.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
		return err
	}
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]string{
		"xz":     {stored("testdata/app.log.xz")},
		"Hadoop": {stored("testdata/spark.csv.lz4"), stored("testdata/spark.csv.snappy")},
		"zlib":   {stored("testdata/spark.csv.deflate"), made(func(w io.Writer) error { return fill(zlib.NewWriter(w), nil) })},
		"zstd":   {made(func(w io.Writer) error { return fill(zstd.NewWriter(w)) })},
		"Snappy": {made(func(w io.Writer) error { return fill(snappy.NewBufferedWriter(w), nil) })},
		"zip": {made(func(w io.Writer) error {
			archive := zip.NewWriter(w)
			return errors.Join(fill(archive.CreateHeader(&zip.FileHeader{Name: "app.log"})), archive.Close())
		})},
		"tar": {made(func(w io.Writer) error {
			archive := tar.NewWriter(w)
			return fill(archive, archive.WriteHeader(&tar.Header{Name: "app.log", Size: int64(len(log))}))
		})},
		"PNG":                    {made(func(w io.Writer) error { return png.Encode(w, picture) })},
		"JPEG":                   {made(func(w io.Writer) error { return jpeg.Encode(w, picture, nil) })},
		"GIF":                    {made(func(w io.Writer) error { return gif.Encode(w, picture, nil) })},
		"executable":             {stored(executable)[:100_000]},
		"codec.Options.Encoding": {"a\x00b\x00c\x00\n\x00", "\x00" + strings.Join(strings.Split(log, ""), "\x00")},
		"only NUL":               {strings.Repeat("\x00", 4096)},
		"binary data":            {made(func(w io.Writer) error { return fill(flate.NewWriter(w, 6)) }), strings.Repeat("\x00", 100) + randomBytes(0, 999)},
	}
	files["binary data"] = append(files["binary data"], strings.Repeat("\x01\x00\x00\x00", 8)+log)
	for seed := range uint64(100) {
		files["binary data"] = append(files["binary data"], randomBytes(seed, 200<<(seed%10)))
	}
	return files
}

func TestBinaryDataFailsItsFile(t *testing.T) {
	for want, contents := range binaryFiles(t) {
		for _, content := range contents {
			for _, name := range []string{"app.log", "app", "a.csv", "a.jsonl"} {
				got := formattest.ReadInPieces(t, format.Options{}, name, []byte(content), len(content))
				if got.Failure == nil || !strings.Contains(got.Failure.Error(), want) {
					t.Errorf("%.20q as %s: got %v, want %q", content, name, got.Failure, want)
				}
			}
			if got := formattest.ReadInPieces(t, format.Options{Encoding: "latin1"}, "app.log", []byte(content), len(content)); got.Failure == nil {
				t.Errorf("%.20q was read as Latin-1", content)
			}
		}
	}
}

func TestASlowWriterDoesNotMakeBinaryDataText(t *testing.T) {
	decoder, _ := decode.New(format.Options{})
	files := binaryFiles(t)
	for _, content := range []string{files["xz"][0], files["PNG"][0], files["zip"][0], files["zstd"][0]} {
		for size := 1; size < 20; size++ {
			if _, err := decoder.Inspect(&flow.File{Path: "app.log"}, []byte(content[:size]), flow.MoreFollows); err == nil {
				t.Errorf("%q was taken for text", content[:size])
			}
		}
	}
}

func TestUnusualTextIsRead(t *testing.T) {
	log := logLines(10)
	for name, content := range map[string]string{
		"Latin-1":           strings.Repeat("d\xe9j\xe0 \xe9t\xe9\n", 10),
		"Windows-1251":      strings.Repeat("\xcf\xf0\xe8\xe2\xe5\xf2 \xec\xe8\xf0\n", 10),
		"UTF-16":            "\xff\xfe" + strings.Repeat("a\x00b\x00\n\x00", 10),
		"colours":           strings.Repeat("\x1b[31mE\x1b[0m\x0f\a\b\n", 10),
		"Hive":              strings.Repeat("1\x01a\x02b\x03c\n", 10),
		"a stray NUL":       "a\x00" + log,
		"a bad byte":        "\xff" + log,
		"a NUL in each":     strings.ReplaceAll(log, "\n", "\x00\n"),
		"a line of garbage": logLines(9) + strings.NewReplacer("\n", "", "\r", "").Replace(randomBytes(1, 200)) + "\n",
		"a leading hole":    strings.Repeat("\x00", 5000) + log,
		"a long hole":       strings.Repeat("\x00", 100_000) + log,
		"a hole inside":     log[:100] + strings.Repeat("\x00", 4096) + log[100:],
		"a weak signature":  "MZ \xe9" + log,
	} {
		if got := formattest.ReadEveryWay(t, format.Options{}, "app.log", content, 1000); len(got.Objects()) != 10 || got.Rejects != nil {
			t.Errorf("%s: got %.200s", name, got)
		}
	}
	formattest.Check(t, "a.csv", map[string]formattest.Case{"a leading hole": {Content: "\x00\x00\x00\x00a,b\n1,2\n", Want: "{'a':'1','b':'2'}"}})
}
