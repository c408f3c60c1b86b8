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
	case len(in.Paths) == 0:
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
	if in.After != "" && p.plan().Limits() {
		return errors.New("--after cannot go with --limit, which leaves records unread: drop one of them")
	}
	return nil
}

// read starts the stream of records from an input's files and from the program's subjects.
func (p *Program) read(pipeline *flow.Pipeline, decoder flow.Decoder[record.Block], input filesource.Input) record.Stream {
	var streams []record.Stream
	if len(input.Paths) > 0 {
		streams = append(streams, filesource.From(pipeline, decoder, input))
	}
	for _, subject := range p.subjects {
		streams = append(streams, nats.From(pipeline, decoder, subject))
	}
	return operators.Merge(streams[0], streams[1:]...)
}
