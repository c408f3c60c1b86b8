// Package formattest reads files the way a source does, for the tests of the text
// formats. It cuts each file into pieces of several sizes, and fails the test if that
// changes the result.
package formattest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
)

// A Result is the outcome of reading a file.
type Result struct {
	Blocks  []record.Block
	Rejects []flow.Reject
	Failure error // why the whole file failed
}

// ReadInPieces reads a file in pieces of the given size.
func ReadInPieces(t testing.TB, options format.Options, name string, content []byte, size int) (got Result) {
	t.Helper()
	decoder, err := decode.New(options)
	if err != nil {
		t.Fatal(err)
	}
	if transcode := decoder.Transcoder(content); transcode != nil {
		content, err = io.ReadAll(transcode(bytes.NewReader(content)))
		if err != nil {
			t.Fatal(err)
		}
	}
	file := &flow.File{Path: name}
	head, err := flow.Head{}, flow.ErrShortHead
	for length := format.HeadSize; errors.Is(err, flow.ErrShortHead); length *= 2 {
		if length < len(content) {
			head, err = decoder.Inspect(file, content[:length], flow.MoreFollows)
			continue
		}
		head, err = decoder.Inspect(file, content, flow.AtEOF)
		if errors.Is(err, flow.ErrShortHead) {
			t.Fatal("a finished file's head is short")
		}
	}
	if err != nil {
		return Result{Failure: err}
	}
	scanner := decoder.NewScanner()
	framer := frame.Framer[record.Block]{File: file, Dialect: head.Dialect, MaxRecord: decoder.MaxRecord()}
	framer.Skip(content[:head.Bytes], head.Lines)
	var found frame.Output[record.Block]
	aligned := true
	for piece := range slices.Chunk(content[head.Bytes:], size) {
		framer.Add(frame.Scan(scanner, head.Dialect, piece, new([]byte), aligned, false), &found)
		aligned = false
	}
	framer.Flush(scanner, &found)
	if framer.Pending() {
		framer.Finish(scanner, &found)
	}
	out := flow.Batch[record.Block]{Rejects: found.Rejects}
	for _, span := range found.Spans {
		span.Decode(span.At, &out)
	}
	slices.SortStableFunc(out.Rejects, func(a, b flow.Reject) int { return int(a.Offset - b.Offset) })
	return Result{Blocks: out.Items, Rejects: out.Rejects}
}

// Each visits the records as JSON objects.
func (r Result) Each(visit func(object string, origin flow.Origin)) {
	for _, block := range r.Blocks {
		objects := block.NewJSONWriter(new(record.Arena), block.Rows)
		for i, row := range block.Rows {
			visit(string(objects.Append(nil, i)), block.Origin(row))
		}
	}
}

// Objects returns the records as JSON objects.
func (r Result) Objects() (all []string) {
	r.Each(func(object string, _ flow.Origin) { all = append(all, object) })
	return all
}

// String gives every record and reject with its position.
func (r Result) String() string {
	var text strings.Builder
	r.Each(func(object string, at flow.Origin) { fmt.Fprintf(&text, "%d@%d %s\n", at.Line, at.Offset, object) })
	for _, reject := range r.Rejects {
		fmt.Fprintf(&text, "%d@%d bad %q: %v\n", reject.Line, reject.Offset, reject.Record, reject.Cause)
	}
	if r.Failure != nil {
		fmt.Fprintf(&text, "failed: %v\n", r.Failure)
	}
	return text.String()
}

// ReadEveryWay reads a file whole and in pieces of several sizes, with both the vector and
// the portable kernels. It fails the test unless all results are the same.
func ReadEveryWay(t testing.TB, options format.Options, name, content string, sizes ...int) Result {
	t.Helper()
	vector := simd.Vector
	defer func() { simd.Vector = vector }()
	whole := ReadInPieces(t, options, name, []byte(content), len(content)+1)
	want := whole.String()
	if sizes == nil {
		sizes = []int{1, 2, 3, 7, 16, 65, 1000}
	}
	for _, size := range append(sizes, len(content)+1) {
		for _, useVector := range []bool{vector, false} {
			simd.Vector = useVector
			if got := ReadInPieces(t, options, name, []byte(content), size).String(); got != want {
				t.Fatalf("%q in pieces of %d (vector: %v) gives\n%s\nand whole\n%s", content, size, simd.Vector, got, want)
			}
		}
	}
	return whole
}

// A Case is a file and the expected result. Want has the records as JSON, with ' in place
// of ". Each of Bad is a reject's line, or "failed" for the whole file, followed by a part
// of the cause.
type Case struct {
	Content string
	Options format.Options
	Want    string
	Bad     []string
}

// Check runs each case as a file with the given name.
func Check(t *testing.T, name string, cases map[string]Case) {
	for title, c := range cases {
		t.Run(title, func(t *testing.T) {
			got := ReadEveryWay(t, c.Options, name, c.Content)
			if records := strings.ReplaceAll(strings.Join(got.Objects(), " "), `"`, "'"); records != c.Want {
				t.Errorf("got  %s\nwant %s", records, c.Want)
			}
			var bad []string
			for _, reject := range got.Rejects {
				bad = append(bad, fmt.Sprint(reject.Line, " ", reject.Cause))
			}
			if got.Failure != nil {
				bad = append(bad, "failed "+got.Failure.Error())
			}
			if !slices.EqualFunc(bad, c.Bad, func(got, want string) bool {
				place, cause, _ := strings.Cut(want, " ")
				return strings.HasPrefix(got, place+" ") && strings.Contains(got, cause)
			}) {
				t.Errorf("got %q, want %q", bad, c.Bad)
			}
		})
	}
}

// SeedTexts adds random concatenations of parts to a fuzzer's corpus, each with a piece size.
func SeedTexts(f *testing.F, parts []string) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 300 {
		var text strings.Builder
		for range random.IntN(60) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		f.Add(text.String(), uint8(random.IntN(100)))
	}
}
