package parquet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
		t.Fatal(err)
	}
}

// convert writes Parquet unless the output's name says otherwise.
func convert(options flow.Options, input string, output fs.Output) (rejects []flow.Reject, err error) {
	p := flow.New(options)
	name := format.OfPath(output.Path)
	if name == "" {
		name = format.Parquet
	}
	fs.To(fs.Read(p, must(decode.New(format.Options{})), input), must(encode.New(name)), output)
	operators.ToSlice(p.Rejects(), &rejects)
	err = p.Run(context.Background())
	return rejects, err
}

func mustConvert(t *testing.T, input, output string) {
	t.Helper()
	if rejects, err := convert(flow.Options{}, input, fs.Output{Path: output, Overwrite: true}); err != nil || len(rejects) > 0 {
		t.Fatal(err, rejects[:min(len(rejects), 3)])
	}
}

func asJSON(t *testing.T, input string) string {
	t.Helper()
	output := filepath.Join(t.TempDir(), "read.jsonl")
	mustConvert(t, input, output)
	return string(must(os.ReadFile(output)))
}

// sections reads a file without a pipeline, and decodes its sections last to first.
func sections(content io.ReaderAt, size, skip int64, needed func(string) bool) (rows []string, err error) {
	reader := parquet.Reader{Projection: parquet.Projection{Needed: needed}, Emit: func(b record.Block, out *flow.Batch[record.Block]) { out.Items = append(out.Items, b) }}
	var all []flow.Section[record.Block]
	for section, err := range reader.Sections(context.Background(), content, size, skip) {
		if err != nil {
			return nil, err
		}
		all = append(all, section)
	}
	for _, section := range slices.Backward(all) {
		var out flow.Batch[record.Block]
		if err := section.Decode(&out); err != nil {
			return nil, err
		}
		block := &out.Items[0]
		objects := block.NewJSONWriter(new(record.Arena), block.Rows)
		for i, row := range slices.Backward(block.Rows) {
			rows = append(rows, fmt.Sprintf("%d %s", block.Origin(row).Line, objects.Append(nil, i)))
		}
	}
	slices.Reverse(rows)
	return rows, nil
}

func numbered(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, `{"id":%d,"name":"name %d","price":%d.%d5,"tags":[%d]}`+"\n", i, i*7919, i%1000, i%10, i%3)
	}
	return text.String()
}

func sample(t *testing.T, rows int) []byte {
	t.Chdir(t.TempDir())
	write(t, "in.jsonl", numbered(0, rows))
	mustConvert(t, "in.jsonl", "out.parquet")
	return must(os.ReadFile("out.parquet"))
}

func TestOutputIsTheSameWithAnyWorkers(t *testing.T) {
	want := sample(t, 60_000)
	expect.Equal(t, asJSON(t, "out.parquet"), numbered(0, 60_000))
	for _, workers := range []int{1, 5} {
		must(convert(flow.Options{Workers: workers}, "in.jsonl", fs.Output{Path: "out.parquet", Overwrite: true}))
		if !bytes.Equal(must(os.ReadFile("out.parquet")), want) {
			t.Errorf("the file differs with %d workers", workers)
		}
	}
}

func TestReadingResumesAtAnyRow(t *testing.T) {
	file := sample(t, 20_000)
	all := must(sections(bytes.NewReader(file), int64(len(file)), 0, nil))
	for _, skip := range []int64{1, 8192, 12_345, 19_999, 20_000} {
		if got := must(sections(bytes.NewReader(file), int64(len(file)), skip, nil)); !slices.Equal(got, all[skip:]) {
			t.Errorf("after %d rows: got %d others", skip, len(got))
		}
	}
}

type meter struct {
	io.ReaderAt
	read, limit int
}

var errUnplugged = errors.New("unplugged")

func (m *meter) ReadAt(p []byte, offset int64) (int, error) {
	m.read += len(p)
	if m.read > m.limit {
		return 0, errUnplugged
	}
	return m.ReaderAt.ReadAt(p, offset)
}

func TestOnlyNeededColumnsAreRead(t *testing.T) {
	file := sample(t, 20_000)
	rows, err := sections(&meter{ReaderAt: bytes.NewReader(file), limit: len(file) / 10}, int64(len(file)), 0, record.ReferredBy("Tags"))
	if err != nil {
		t.Fatal(err)
	}
	expect.Equal(t, rows[1], `2 {"id":null,"name":null,"price":null,"tags":[1]}`)
	_, err = sections(&meter{ReaderAt: bytes.NewReader(file), limit: len(file) / 10}, int64(len(file)), 0, nil)
	if !errors.Is(err, errUnplugged) || strings.Contains(err.Error(), "damaged") {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestDamageIsAnError(t *testing.T) {
	file := sample(t, 50)
	for _, size := range []int{0, 3, 12, len(file) / 2, len(file) - 1} {
		if _, err := sections(bytes.NewReader(file[:size]), int64(size), 0, nil); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("cut to %d bytes: got %v", size, err)
		}
	}
	damage(t, file)
}

// damage changes single bytes. Not every change can be detected, but none may cause a panic or a hang.
func damage(t *testing.T, file []byte) {
	const tries = 400
	random, failed := rand.New(rand.NewPCG(1, 2)), 0
	for range tries {
		damaged := slices.Clone(file)
		damaged[random.IntN(len(file))] ^= byte(1 + random.IntN(255))
		if _, err := sections(bytes.NewReader(damaged), int64(len(file)), 0, nil); err != nil {
			failed++
		}
	}
	if failed < tries/4 {
		t.Errorf("only %d of %d damaged files failed", failed, tries)
	}
}

func TestEmptyOutputsAreParquet(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "header.csv", "a,b\nrejected,\xff\n")
	must(convert(flow.Options{}, "header.csv", fs.Output{Path: "header.parquet"}))
	mustConvert(t, "header.parquet", "again.csv")
	expect.Equal(t, string(must(os.ReadFile("again.csv"))), "a,b\n")
	write(t, "nothing.jsonl", "")
	mustConvert(t, "nothing.jsonl", "nothing.parquet")
	expect.Equal(t, asJSON(t, "nothing.parquet"), "")
}

func TestASpoolOfAnotherVersionIsRefused(t *testing.T) {
	if err := parquet.Seal(io.Discard, strings.NewReader("streamer parquet spool 99\n{}\n")); err == nil || !strings.Contains(err.Error(), "version") {
		t.Errorf("got %v", err)
	}
}

func TestABadRecordHasTheColumnsThatWereNotNeeded(t *testing.T) {
	const rows = 100_000
	sample(t, rows)
	decoder := must(decode.New(format.Options{}))
	decoder.Project(record.ReferredBy("id"), true)
	lines := strings.Split(numbered(0, rows), "\n")
	// The last row's batch is the one that ends after the file has been read.
	for _, bad := range [][]int64{{rows - 1}, {0, 1, 8191, 8192, 30_000, 41_000, 90_000}} {
		p := flow.New(flow.Options{Workers: 4})
		records := flow.Apply(fs.Read(p, decoder, "out.parquet"), func() flow.Step[record.Block, string] {
			return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[string]) error {
				for _, block := range in.Items {
					for row, id := range block.Field("id").Gather(new(record.Arena), block.Rows) {
						if slices.Contains(bad, id.Digits()) {
							out.Items = append(out.Items, string(block.Reject(uint32(row), "bad").Record))
						}
					}
				}
				return nil
			}
		})
		var want []string
		for _, id := range bad {
			want = append(want, lines[id])
		}
		expect.Equal(t, strings.Join(must(operators.Collect(t.Context(), records)), "\n"), strings.Join(want, "\n"))
	}
}

func TestAColumnThatIsNotNeededMayBeDamagedButNotOutOfReach(t *testing.T) {
	file := sample(t, 20_000)
	reject := func(content io.ReaderAt) (bad flow.Reject, err error) {
		reader := parquet.Reader{
			Projection: parquet.Projection{Needed: record.ReferredBy("tags"), KeepOthers: true},
			Emit:       func(block record.Block, _ *flow.Batch[record.Block]) { bad = block.Reject(0, "bad") },
		}
		err = flow.Guard(func() error {
			for section, err := range reader.Sections(t.Context(), content, int64(len(file)), 0) {
				return errors.Join(err, section.Decode(new(flow.Batch[record.Block])))
			}
			return nil
		})
		return bad, err
	}
	if _, err := reject(&meter{ReaderAt: bytes.NewReader(file), limit: len(file) / 10}); err == nil || !strings.Contains(err.Error(), "unplugged") {
		t.Errorf("a failed read gave %v", err)
	}
	file[200] ^= 0xff // in the first page of id
	bad, err := reject(bytes.NewReader(file))
	if got := string(bad.Record); err != nil || !strings.HasPrefix(got, `{"id":"unreadable: `) || !strings.HasSuffix(got, `"name":"name 0","price":0.05,"tags":[0]}`) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestNullsAcrossPagesAndDictionaries(t *testing.T) {
	t.Chdir(t.TempDir())
	var text strings.Builder
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 120_000 {
		// The values repeat at first, and then outgrow their dictionaries.
		n, name, list := fmt.Sprint(i*min(i/3000, 1)), fmt.Sprintf(`"name %d"`, i*min(i/3000, 1)), fmt.Sprintf("[%d]", i)
		for _, value := range []*string{&n, &name, &list} {
			if random.IntN(5) == 0 {
				*value = "null"
			}
		}
		fmt.Fprintf(&text, `{"n":%s,"name":%s,"list":%s}`+"\n", n, name, list)
	}
	write(t, "in.jsonl", text.String())
	mustConvert(t, "in.jsonl", "out.parquet")
	expect.Equal(t, asJSON(t, "out.parquet"), text.String())
}
