package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/convert"
	"github.com/streamer/streamer/operators"
)

// The limits of a sample. Its files share the records and the bytes equally.
const (
	sampledFiles   = 100
	sampledRecords = 100_000
	sampledBytes   = 64 << 20
)

// Infer prints the fields and types of a sample of a spec's input, as --schema reads them.
func Infer(ctx context.Context, s *spec.Spec, out io.Writer, log *zap.Logger) error {
	if len(s.Input.Paths) == 0 && len(s.Inputs) > 0 {
		return Refuse(errors.New("infer takes one input, and not those under inputs: name its paths in place of -c"))
	}
	// Only the input matters, also of a YAML file that describes a whole pipeline.
	own := &spec.Spec{Input: s.Input, Outputs: []spec.Output{{To: "-"}}, Name: s.Name, NATS: s.NATS, S3: s.S3, SFTP: s.SFTP, Iceberg: s.Iceberg, GiveUp: s.GiveUp}
	own.Input.Types, own.Input.Schema, own.Input.After = "", "", ""
	if i := slices.IndexFunc(s.Steps, isParse); i >= 0 {
		own.Steps = s.Steps[i : i+1]
	}
	p, err := Compile(own, Replay, log)
	if err != nil {
		return err
	}
	sample, err := p.newSampler(log)
	if err != nil {
		return err
	}
	if err := sample.readFiles(ctx, true); err != nil {
		return err
	}
	if err := sample.readStreams(ctx); err != nil {
		return err
	}
	if sample.rejected > 0 {
		log.Warn("the sample leaves out what could not be read", zap.Int("count", sample.rejected), zap.Error(sample.firstReject))
	}
	fields := sample.Fields()
	if sample.records == 0 || len(fields) == 0 {
		return errors.Join(errors.New("the input has no records with fields to infer types from"), sample.firstReject)
	}
	_, err = fmt.Fprintf(out, "# Inferred from %s.\n%s", counted(int64(sample.records), "record"), spec.FormatFields(fields))
	return err
}

func isParse(s spec.Step) bool { return s.Kind == "parse" }

// A sampler reads the start of some of a program's inputs, and changes nothing.
type sampler struct {
	convert.Sample
	program *Program
	decoder *decode.Decoder

	records, rejected int
	firstReject       error
}

func (p *Program) newSampler(log *zap.Logger) (*sampler, error) {
	options := p.formats
	options.Log = log
	decoder, err := decode.New(options)
	return &sampler{Sample: convert.Sample{Locale: p.locale}, program: p, decoder: decoder}, err
}

// readFiles samples files that are spread evenly from the first to the last. With only, the
// sampler is the input's only reader, so it may read a pipe, and it adds the fields of folders.
func (s *sampler) readFiles(ctx context.Context, only bool) error {
	input := s.program.files
	input.Paths = slices.DeleteFunc(slices.Clone(input.Paths), func(path string) bool { return path == "-" })
	if len(input.Paths) == 0 {
		return nil
	}
	input.Ignore = append(slices.Clone(input.Ignore), s.program.stateDir())
	var mu sync.Mutex
	var folders []flow.Field
	input.Partitions = func(fields []flow.Field) bool {
		mu.Lock()
		defer mu.Unlock()
		folders = append(folders, fields[max(len(fields)-1, 0):]...)
		return true
	}
	found, err := filesource.Discover(ctx, input)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(file filesource.Found) bool {
		return file.Size == 0 && (!only || !slices.Contains(input.Paths, file.Name))
	})
	count := min(len(found), sampledFiles)
	for i := range count {
		file := filesource.Input{
			Paths: []string{found[i*(len(found)-1)/max(count-1, 1)].Name}, Stores: input.Stores, MaxFile: input.MaxFile, GiveUp: input.GiveUp,
		}
		if err := s.read(ctx, count, func(p *flow.Pipeline) record.Stream { return filesource.From(p, s.decoder, file) }); err != nil {
			return err
		}
	}
	if only {
		s.addFolders(folders)
	}
	return nil
}

func (s *sampler) addFolders(folders []flow.Field) {
	for _, folder := range folders {
		s.Add(&record.Block{
			Schema: record.NewSchema(folder.Name), Rows: []uint32{0}, Columns: []record.Column{record.Constant{Value: record.NewCell(folder.Value, 0)}},
		})
	}
}

// readStreams samples standard input and the NATS subjects.
func (s *sampler) readStreams(ctx context.Context) error {
	p := s.program
	if slices.Contains(p.files.Paths, "-") {
		stdin := filesource.Input{Paths: []string{"-"}, MaxFile: p.files.MaxFile}
		if err := s.read(ctx, 1, func(p *flow.Pipeline) record.Stream { return filesource.From(p, s.decoder, stdin) }); err != nil {
			return err
		}
	}
	for _, subject := range p.subjects {
		subject.StartAtEnd = false
		if err := s.read(ctx, len(p.subjects), func(p *flow.Pipeline) record.Stream { return nats.From(p, s.decoder, subject) }); err != nil {
			return err
		}
	}
	return nil
}

// read adds the first records of a source, which is one of count that share the limits.
func (s *sampler) read(ctx context.Context, count int, source func(*flow.Pipeline) record.Stream) error {
	pipeline := flow.New(flow.Options{Workers: 1})
	records := source(pipeline)
	if i := slices.IndexFunc(s.program.steps, func(s step) bool { return isParse(s.Step) }); i >= 0 {
		records = s.program.steps[i].compiled.Apply(records, pipeline.Stage("parse"))
	}
	records = records.Branch()
	lastRecord, mostBytes := s.records+sampledRecords/count, s.Bytes+sampledBytes/count
	full := func() bool { return s.records >= lastRecord || s.Bytes >= mostBytes }
	operators.ToFunc(pipeline.Rejects(), func(reject flow.Reject) error {
		if s.rejected == 0 {
			s.firstReject = errors.New(reject.Error())
		}
		s.rejected++
		return nil
	})
	_, err := operators.Count(ctx, flow.Serial(records, func(_ context.Context, in, _ *flow.Batch[record.Block]) error {
		for _, block := range in.Items {
			if !full() {
				block.Rows = block.Rows[:min(len(block.Rows), lastRecord-s.records)]
				s.Add(&block)
				s.records += len(block.Rows)
			}
		}
		if full() {
			records.Enough()
		}
		return nil
	}))
	return err
}
