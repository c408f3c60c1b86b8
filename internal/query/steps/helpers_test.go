package steps

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
)

var locale record.Locale

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func agg(groupBy, results string) Step {
	return must(Aggregate(Aggregation{GroupBy: groupBy, Agg: results}, locale))
}

var decoder = must(decode.New(format.Options{}))

// A piece is whole lines of a file.
type piece struct {
	dialect string
	data    []byte
	at      flow.Origin
}

// cut splits files, given as contents by name, into pieces of the given number of lines.
func cut(files map[string]string, lines int) (pieces []piece) {
	for order, name := range slices.Sorted(maps.Keys(files)) {
		file, text := &flow.File{Path: name, Order: uint64(order + 1)}, files[name]
		head := must(decoder.Inspect(file, []byte(text), flow.AtEOF))
		at := flow.Origin{File: file, Line: int64(head.Lines + 1), Offset: int64(head.Bytes)}
		for some := range slices.Chunk(strings.SplitAfter(text[head.Bytes:], "\n"), lines) {
			data := []byte(strings.Join(some, ""))
			pieces = append(pieces, piece{head.Dialect, data, at})
			at.Line, at.Offset = at.Line+int64(len(some)), at.Offset+int64(len(data))
		}
	}
	return pieces
}

func decodePieces(pieces flow.Stream[piece]) record.Stream {
	return flow.Apply(pieces, func() flow.Step[piece, record.Block] {
		scanner := decoder.NewScanner()
		return func(_ context.Context, in *flow.Batch[piece], out *flow.Batch[record.Block]) error {
			scanner.Reset()
			for _, p := range in.Items {
				scanner.Scan(p.dialect, p.data, flow.AtEOF).Decode(p.at, out)
			}
			return nil
		}
	})
}

// oneByOne is a source with a batch for each piece, and no barrier of its own.
type oneByOne []piece

func (oneByOne) Endless() bool { return false }

func (o oneByOne) Read(_ context.Context, _ []byte, out *flow.Emitter[piece]) error {
	for i := range o {
		if err := out.Emit(flow.Batch[piece]{Items: o[i : i+1]}, nil); err != nil {
			return err
		}
	}
	return nil
}

func (o oneByOne) read(p *flow.Pipeline) flow.Stream[piece] { return flow.From(p.Stage("pieces"), o) }

func tableOf(name, text string) func(*flow.Pipeline) record.Stream {
	return func(p *flow.Pipeline) record.Stream {
		return decodePieces(oneByOne(cut(map[string]string{name: text}, 2)).read(p))
	}
}

// An outcome is the records, as JSON, and the rejects of one or more runs.
type outcome struct{ records, rejects flowtest.Recorder[string] }

func chain(pieces flow.Stream[piece], steps []Step) record.Stream {
	blocks := decodePieces(pieces)
	for _, step := range steps {
		blocks = step.Apply(blocks, pieces.Pipeline().Stage("step"))
	}
	return blocks
}

func (o *outcome) build(pieces flow.Stream[piece], steps ...Step) {
	o.records.Record(texts(chain(pieces, steps), func(block record.Block) (rows []string) {
		objects := block.NewJSONWriter(new(record.Arena), block.Rows)
		for i := range block.Rows {
			rows = append(rows, string(objects.Append(nil, i)))
		}
		return rows
	}))
	o.rejects.Record(texts(pieces.Pipeline().Rejects(), func(r flow.Reject) []string { return []string{r.Error()} }))
}

func texts[T any](in flow.Stream[T], describe func(T) []string) flow.Stream[string] {
	return flow.Apply(in, func() flow.Step[T, string] {
		return func(_ context.Context, in *flow.Batch[T], out *flow.Batch[string]) error {
			for _, item := range in.Items {
				out.Items = append(out.Items, describe(item)...)
			}
			return nil
		}
	})
}

func (o *outcome) run(t *testing.T, options flow.Options, pieces []piece, steps ...Step) error {
	p := flow.New(options)
	o.build(oneByOne(pieces).read(p), steps...)
	return p.Run(t.Context())
}

// expect checks the outcome. records has one JSON object per line, with ' in place
// of ". Each of rejects must be a substring of the corresponding reject.
func (o *outcome) expect(t *testing.T, records string, rejects ...string) {
	t.Helper()
	var want []string
	for line := range strings.Lines(strings.TrimSpace(strings.ReplaceAll(records, "'", `"`))) {
		want = append(want, strings.TrimSpace(line))
	}
	if problem := difference(o.records.Items(), want); problem != "" {
		t.Error(problem)
	}
	if got := o.rejects.Items(); !slices.EqualFunc(got, rejects, strings.Contains) {
		t.Errorf("rejects are %q, want %q", got, rejects)
	}
}

func difference(got, want []string) string {
	at := func(rows []string, i int) string {
		return cmp.Or(append(slices.Clone(rows[min(i, len(rows)):]), "nothing")...)
	}
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			return fmt.Sprintf("record %d of %d is\n%s\nwant, of %d,\n%s", i+1, len(got), at(got, i), len(want), at(want, i))
		}
	}
	return ""
}
