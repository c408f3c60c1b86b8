package job

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/operators"
)

func (p *Program) compileInputs() error {
	in := &p.spec.Input
	paths, subjects := in.Sources()
	switch {
	case len(in.Paths) == 0 && p.readers()[0] == p:
		return errors.New("there is no input: name a file, a directory or a URL, or - for standard input")
	case slices.Contains(paths, ""):
		return errors.New("an input's path is empty")
	case !in.Until.IsZero() && !in.Since.Before(in.Until.Time):
		return errors.New("--since must be before --until")
	}
	for _, list := range paths {
		if err := p.locateFiles("read", list); err != nil {
			return err
		}
	}
	if err := p.compileSubjects(subjects); err != nil {
		return err
	}
	p.formats = p.formatOptions()
	if _, err := decode.New(p.formats); err != nil {
		return err
	}
	return p.compileFiles(paths)
}

func (p *Program) compileFiles(paths []string) error {
	in := &p.spec.Input
	p.files = filesource.Input{
		Paths: paths, Watch: p.mode == Run, Exclude: in.Exclude, Since: in.Since.Time, Until: in.Until.Time,
		StartAtEnd: in.Start == "end", ReadySuccess: in.Ready == "success",
		Poll: in.Poll.Duration, Settle: in.Settle.ZeroAs(time.Nanosecond), KeepReceipts: in.KeepReceipts.ZeroAs(time.Nanosecond), MaxFile: int64(in.MaxFile),
		Stall: in.Stall.ZeroAs(time.Nanosecond), NoEvents: in.Events == "off", OldestFirst: p.joinsLines(),
		OnChange: map[string]filesource.OnChange{"ignore": filesource.IgnoreChange, "fail": filesource.FailOnChange}[in.OnChange],
		After:    filesource.After{Delete: in.After == "delete", Delay: in.AfterDelay.ZeroAs(-1)},
		Stores:   p.stores, GiveUp: p.spec.GiveUp.ZeroAs(time.Nanosecond),
	}
	if in.AfterDelay == (spec.Duration{}) && p.mode == Run {
		// A file should stay until the part that holds its records is visible.
		p.files.After.Delay = time.Minute
		for _, o := range p.spec.Outputs {
			p.files.After.Delay = max(p.files.After.Delay, 2*o.RollInterval.Duration)
		}
	}
	if suffix, ok := strings.CutPrefix(in.Ready, "marker:"); ok && suffix != "" {
		p.files.ReadyMarker = suffix
	} else if in.Ready != "" && !p.files.ReadySuccess {
		return fmt.Errorf("--ready %q is neither marker:SUFFIX nor success", in.Ready)
	}
	if dest, ok := strings.CutPrefix(in.After, "move:"); ok && dest != "" {
		if err := p.locateFiles("move files to", dest); err != nil {
			return fmt.Errorf("--after: %w", err)
		}
		p.files.After.MoveTo = dest
	} else if in.After != "" && !p.files.After.Delete {
		return fmt.Errorf("--after %q is neither delete nor move:DEST", in.After)
	}
	if in.After != "" && planOf(p.route()).Limits() {
		return errors.New("--after cannot go with --limit, which leaves records unread: drop one of them")
	}
	return nil
}

// read starts the stream of the job's own sources: some files and some subjects.
func (j *Job) read(files filesource.Input, subjects []nats.Input) record.Stream {
	p, before := j.program, len(j.Pipeline.Stages())
	records := j.startSources(j.decoder, files, subjects)
	for _, source := range j.Pipeline.Stages()[before:] {
		j.labels[source] = StageCounts{Role: Input, Detail: strings.Join(p.Inputs(), ", "), ExpectEvery: p.spec.Input.ExpectEvery.Duration}
	}
	return j.afterSources(records, p.name, j.decoder, files, j.Pipeline.Stages()[before])
}

// startSources merges some files, if they have paths, and some subjects.
func (j *Job) startSources(decoder flow.Decoder[record.Block], files filesource.Input, subjects []nats.Input) record.Stream {
	root, before := *flow.Shared[*Job](j.Pipeline), len(j.Pipeline.Stages())
	var streams []record.Stream
	if len(files.Paths) > 0 {
		files.Control = root.Files
		streams = append(streams, filesource.From(j.Pipeline, decoder, files))
	}
	for _, subject := range subjects {
		streams = append(streams, nats.From(j.Pipeline, decoder, subject))
	}
	root.sources = append(root.sources, j.Pipeline.Stages()[before:]...)
	return operators.Merge(streams[0], streams[1:]...)
}

// readInputs starts the stream that enters the first step. read starts the sources of one input.
func (j *Job) readInputs(read func(*Job) record.Stream) record.Stream {
	var streams []record.Stream
	for _, in := range j.inputs {
		if in.program.merges() {
			streams = append(streams, in.throughOwnSteps(read, ""))
		}
	}
	if streams == nil {
		return read(j)
	}
	// Inputs that end are read in the order given, so that each replay gives the same result.
	for i := 1; i < len(streams) && !j.Pipeline.Endless(); i++ {
		flow.ReadFirst(streams[i-1], streams[i])
	}
	return operators.Merge(streams[0], streams[1:]...)
}

// throughOwnSteps returns the records of a named input after its steps. into is the id of the join
// that takes them, or "".
func (j *Job) throughOwnSteps(read func(*Job) record.Stream, into string) record.Stream {
	before := len(j.Pipeline.Stages())
	records := j.applySteps(read(j))
	for _, stage := range j.Pipeline.Stages()[before:] {
		label := j.labels[stage]
		label.Branch, label.Into = j.program.name, into
		j.labels[stage] = label
	}
	return records
}

// ReadsStdin reports whether any input is standard input.
func (p *Program) ReadsStdin() bool { return slices.Contains(p.inputPaths(), "-") }
