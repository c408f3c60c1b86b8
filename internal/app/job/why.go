package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/operators"
)

// ErrNotAnInput reports that a pipeline does not read the file that Why is asked about.
var ErrNotAnInput = errors.New("the pipeline does not read this file")

// A Finding is one line of what Why has found. One without a label goes on from the line before.
type Finding struct{ Label, Text string }

// Why follows the record at a line of a file through a pipeline, as a replay of what is there
// now would process it. It changes nothing. With anyway, a file that is not among the inputs
// is read as if it were, provided that the pipeline has only one.
func Why(ctx context.Context, s *spec.Spec, file string, line int64, anyway bool, log *zap.Logger) ([]Finding, error) {
	p, err := compileToRead(s, log.WithOptions(zap.IncreaseLevel(max(log.Level(), zap.ErrorLevel))))
	if err != nil {
		return nil, err
	}
	archive, member, inArchive := strings.Cut(file, "!/")
	reader, name := p.findReader(ctx, archive)
	f := &follower{path: name, line: line}
	if name == "" {
		if _, err := os.Stat(archive); spec.Scheme(archive) == "file" && err != nil {
			return nil, fmt.Errorf("%w; if --after has moved the file, name it where it is now", err)
		} else if !anyway || len(p.readers()) > 1 {
			return nil, ErrNotAnInput
		}
		reader, f.path = p.readers()[0], archive
		reader.files.Paths = append(reader.files.Paths, archive)
		f.say("note", "this file is not among the inputs, or is excluded, hidden or not ready; what follows is as if it were")
	}
	if !slices.ContainsFunc(p.allSteps(), step.stateful) {
		p.readOnlyFile(reader, f.path, name != "")
	}
	if inArchive {
		f.path += "!/" + member
	}
	return f.run(ctx, p)
}

// compileToRead compiles a spec for a command that writes nothing, whatever its outputs hold.
func compileToRead(s *spec.Spec, log *zap.Logger) (*Program, error) {
	own := *s
	own.Cluster, own.State = "", StateOf(s) // a state may own what is in the outputs
	own.GiveUp.Duration = cmp.Or(own.GiveUp.Duration, checkGiveUp)
	p, err := Compile(&own, Run, log)
	if err != nil {
		own.State = ""
		p, err = Compile(&own, Replay, log)
	}
	if err != nil {
		own.Outputs, own.Rejects = []spec.Output{{To: "-"}}, ""
		p, err = Compile(&own, Replay, log)
	}
	if err != nil {
		return nil, err
	}
	p.readOnly()
	p.spec.Outputs = s.Outputs
	for _, part := range p.withInputs() {
		part.files.Partitions = nil
		part.files.Paths = slices.DeleteFunc(slices.Clone(part.files.Paths), func(path string) bool { return path == "-" })
	}
	return p, nil
}

// findReader returns the program that reads a file, and that file's name in its records, or "".
func (p *Program) findReader(ctx context.Context, file string) (*Program, string) {
	nameIn := func(input filesource.Input) string {
		wanted := canonical(file)
		for _, path := range input.Paths {
			one := input
			one.Paths = []string{path}
			found, _ := filesource.Discover(ctx, one) // an input that is missing does not have the file
			for _, f := range found {
				if !f.Table && (f.Name == file || f.Path == file || f.Path == wanted) {
					return f.Name
				}
			}
		}
		return ""
	}
	for _, part := range p.withInputs() {
		if name := nameIn(part.files); name != "" {
			return part, name
		}
	}
	for _, s := range p.steps {
		paths, _ := p.joinedSources(s.Step)
		if name := nameIn(p.joinedFiles(paths)); name != "" {
			return p, name
		}
	}
	return nil, ""
}

// readOnlyFile spares a pipeline without state the other files, which cannot affect a record.
func (p *Program) readOnlyFile(reader *Program, file string, isInput bool) {
	for _, part := range p.withInputs() {
		part.subjects = nil
		if part != reader {
			part.files.Paths = nil
		}
	}
	if !isInput || !strings.Contains(file, "=") {
		reader.files.Paths = []string{file}
		return
	}
	// Its folders become fields only if it is found below its input.
	plain, _ := url.PathUnescape(file)
	reader.files.Partitions = func(folders []flow.Field) bool {
		return !slices.ContainsFunc(folders, func(f flow.Field) bool { return !strings.Contains(cmp.Or(plain, file), f.Name+"="+f.Value) })
	}
}

func (f *follower) run(ctx context.Context, p *Program) ([]Finding, error) {
	outputs := p.spec.Outputs
	p.outputs = nil
	j, err := p.newJob(Options{})
	if err != nil {
		return nil, err
	}
	j.why = f
	for _, part := range j.withInputs() {
		part.decoder, err = decode.New(part.program.formats) // one that skips no field or row
		if err != nil {
			return nil, err
		}
	}
	results := j.applySteps(j.readInputs(func(reader *Job) record.Stream {
		if in := reader.program; len(in.files.Paths)+len(in.subjects) > 0 {
			return reader.read(in.files, in.subjects)
		}
		return operators.FromSlice[record.Block](j.Pipeline, nil)
	}))
	for _, o := range outputs {
		if err := f.reach(results, o, p.locale); err != nil {
			return nil, err
		}
	}
	operators.ToFunc(j.Pipeline.Rejects(), func(flow.Reject) error { return nil })
	if err := j.Pipeline.Run(ctx); err != nil {
		return nil, err
	}
	return f.findings(p)
}
