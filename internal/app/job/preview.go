package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/operators"
)

// How much a check looks at, and shows.
const (
	headsRead, namesShown     = 1000, 3
	recordsRead, recordsShown = 10_000, 10
	rejectsShown              = 5
)

// headsOnly is a decoder that notes what is decided about each file, and reads no further.
type headsOnly struct {
	*decode.Decoder
	mu        sync.Mutex
	decisions map[string]string // by path
}

var errHeadOnly = errors.New("only the head is wanted")

func (h *headsOnly) note(file *flow.File, decision string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decisions[file.Path] = decision
}

func (h *headsOnly) Inspect(file *flow.File, head []byte, end flow.End) (flow.Head, error) {
	decided, err := h.Decoder.Inspect(file, head, end)
	if err != nil {
		return decided, err
	}
	decision := format.Describe(decided.Dialect)
	if decided.Lines > 0 {
		decision += fmt.Sprintf(", records from line %d", decided.Lines+1)
	}
	h.note(file, decision)
	return decided, errHeadOnly
}

func (h *headsOnly) Whole(file *flow.File) flow.WholeReader[record.Block] {
	if h.Decoder.Whole(file) == nil {
		return nil
	}
	return func(context.Context, io.ReaderAt, int64, int64) iter.Seq2[flow.Section[record.Block], error] {
		h.note(file, h.FormatOf(file))
		return func(func(flow.Section[record.Block], error) bool) {}
	}
}

// showHeads prints the format and dialect of the files, in one line for all that share them.
func (c *checker) showHeads(ctx context.Context, found []filesource.Found, options format.Options) error {
	input := filesource.Input{Stores: c.files.Stores, MaxFile: c.files.MaxFile, GiveUp: c.files.GiveUp}
	for _, file := range found[:min(len(found), headsRead)] {
		if file.Size > 0 { // an empty file has no head, and a pipe can be read only once
			input.Paths = append(input.Paths, file.Name)
		}
	}
	options.Log = zap.NewNop()
	decoder, err := decode.New(options)
	if err != nil || input.Paths == nil {
		return err
	}
	heads, pipeline := &headsOnly{Decoder: decoder, decisions: map[string]string{}}, flow.New(flow.Options{})
	var rejects []flow.Reject
	operators.ToSlice(pipeline.Rejects(), &rejects)
	if _, err := operators.Count(ctx, filesource.From(pipeline, heads, input)); err != nil {
		return err
	}
	alike := map[string][]string{}
	for _, path := range slices.Sorted(maps.Keys(heads.decisions)) {
		alike[heads.decisions[path]] = append(alike[heads.decisions[path]], path)
	}
	for _, paths := range slices.SortedFunc(maps.Values(alike), slices.Compare) {
		names := strings.Join(paths[:min(len(paths), namesShown)], ", ")
		if len(paths) > namesShown {
			names += " and " + counted(int64(len(paths)-namesShown), "other")
		}
		c.say("", "%s: %s", names, heads.decisions[paths[0]])
	}
	if len(found) > headsRead {
		c.say("", "only the first %s were looked at", counted(headsRead, "file"))
	}
	for _, reject := range rejects {
		if !errors.Is(reject, errHeadOnly) {
			c.passes(reject)
		}
	}
	return nil
}

// preview prints the results of the first records, and the bad records among them.
func (c *checker) preview(ctx context.Context, planned plan.Schema) error {
	quiet := *c.Program
	quiet.totals = quiet.newTotals()
	quiet.log = c.log.WithOptions(zap.IncreaseLevel(max(c.log.Level(), zap.WarnLevel)))
	j, err := quiet.newJob(Options{})
	sample, sampleErr := steps.Limit(recordsRead)
	first, firstErr := steps.Limit(recordsShown)
	table, tableErr := encode.New(format.Table)
	if err := errors.Join(err, sampleErr, firstErr, tableErr); err != nil {
		return err
	}
	results := j.applySteps(j.readInputs(func(reader *Job) record.Stream {
		return sample.Apply(reader.read(reader.program.files, reader.program.subjects), j.Pipeline.Stage("sample"))
	}))
	// This sink also keeps the reading going once the table is full, so that later rejects are seen.
	var sampled sampledSchema
	operators.ToFunc(results, sampled.add)
	for i, o := range c.outputs {
		if err := c.tryOutput(results, o, c.spec.Outputs[i]); err != nil {
			return err
		}
	}
	var text strings.Builder
	chunks := terminal.Encoder[record.Block]{Encoder: table}.Encode(first.Apply(results, j.Pipeline.Stage("shown")), flow.Target{Name: "check", Shape: flow.Single})
	operators.ToFunc(chunks, func(chunk flow.Chunk) error {
		if text.Len() == 0 && chunk.Records > 0 {
			text.WriteString(chunk.Layout.Header)
		}
		_, err := text.Write(chunk.Data)
		return err
	})
	var rejects []flow.Reject
	operators.ToSlice(j.Pipeline.Rejects(), &rejects)
	if err := j.Run(ctx); err != nil {
		return err
	}
	s := j.summary()
	c.say("sample", "%s in, %s out, %s rejected", counted(s.In, "record"), humanize.Comma(s.Out), humanize.Comma(s.Rejected))
	c.showSchemas(planned, sampled)
	for _, reject := range rejects[:min(len(rejects), rejectsShown)] {
		if c.spec.Rejects == "" || reject.WholeFile {
			c.passes(reject)
		} else {
			c.say("rejected", "%v", reject)
		}
	}
	if text.Len() > 0 {
		_, err = fmt.Fprintf(c.out, "\n%s", &text)
	}
	return err
}

// tryOutput has the results pass an output's conditions, and reads the fields that it goes by.
// So a misspelt name shows without writing anything.
func (c *checker) tryOutput(results record.Stream, compiled output, o spec.Output) error {
	names := slices.Concat(o.PartitionBy.Split(), o.Key.Split(), spec.List(o.OrderBy).Split(), subjectFields(o.To))
	var reads []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		reads = append(reads, strconv.Quote(name))
	}
	if o.DeleteWhen != "" {
		reads = append(reads, plan.DeletedField+" = "+o.DeleteWhen)
	}
	if compiled.where.Apply != nil {
		results = compiled.where.Apply(results, results.Pipeline().Stage("output where"))
	}
	if reads != nil {
		read, err := steps.Select(strings.Join(reads, ", "), c.locale)
		if err != nil {
			return err
		}
		results = read.Apply(results, results.Pipeline().Stage("output fields"))
	}
	operators.ToFunc(results, func(record.Block) error { return nil })
	return nil
}
