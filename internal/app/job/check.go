package job

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// checkGiveUp is short, because a check should report an outage and not wait it out.
const checkGiveUp = 5 * time.Second

// A checker reports on a program, a line for each finding.
type checker struct {
	*Program
	out      io.Writer
	problems int64
}

// Check reaches a spec's inputs and outputs, and prints the pipeline and its first
// records. It changes nothing. The spec passes if replay or run would take it.
func Check(ctx context.Context, s *spec.Spec, out io.Writer, log *zap.Logger) error {
	if s.GiveUp == (spec.Duration{}) {
		s.GiveUp.Duration = checkGiveUp
	}
	replay, replayErr := Compile(s, Replay, log)
	run, runErr := Compile(s, Run, log)
	c := &checker{Program: cmp.Or(replay, run), out: out}
	if c.Program == nil {
		return replayErr
	}
	// A state that exists may own what is in the outputs, which replay would refuse.
	if run != nil && run.runKind() == filesink.LaterRun {
		c.Program = run
	} else if replay == nil && run.runKind() == filesink.FirstRun {
		return replayErr
	}
	c.say("pipeline", "%s", s.Name)
	input := c.checkInputs(ctx)
	planned := c.showPlan()
	for i, output := range c.outputs {
		c.checkDestination(ctx, "output", output.destination)
		if where := s.Outputs[i].Where; where != "" {
			c.say("", "only where %s", where)
		}
	}
	if s.Rejects != "" {
		c.checkDestination(ctx, "rejects", *c.rejects)
	}
	c.say("state", "%s", Shown(StateOf(s)))
	if s.State == "" && s.Cluster == "" {
		c.say("", "for run; replay keeps none")
	}
	if refusal := cmp.Or(replayErr, runErr); refusal != nil {
		c.say("note", "only for %s: %v", c.mode, refusal)
	}
	if c.problems == 0 {
		if err := c.preview(ctx, input, planned); err != nil {
			return err
		}
	}
	if c.problems > 0 {
		return fmt.Errorf("the check found %s", counted(c.problems, "problem"))
	}
	return nil
}

func (c *checker) say(label, format string, args ...any) {
	fmt.Fprintf(c.out, "%-10s%s\n", label, terminal.Visible(fmt.Sprintf(format, args...)))
}

// passes reports whether err is nil, and otherwise prints it as a problem.
func (c *checker) passes(err error) bool {
	if err != nil {
		c.problems++
		c.say("PROBLEM", "%v", err)
	}
	return err == nil
}

// runKind says whether a run would be atomic, start a new state, or resume one.
func (p *Program) runKind() filesink.RunKind {
	if p.atomic() {
		return filesink.AtomicRun
	}
	if _, err := os.Stat(p.State); err != nil && !spec.IsNATS(p.State) {
		return filesink.FirstRun
	}
	return filesink.LaterRun
}

// checkInputs lists and describes the inputs. It returns the files to preview, with
// options that read what is there now and change nothing.
func (c *checker) checkInputs(ctx context.Context) filesource.Input {
	input := c.files
	input.Watch, input.StartAtEnd, input.After, input.Interleave = false, false, filesource.After{}, false
	input.Ignore = append(slices.Clone(input.Ignore), c.stateDir())
	listed := input
	listed.Paths = slices.DeleteFunc(slices.Clone(input.Paths), func(path string) bool { return path == "-" })
	if len(listed.Paths) < len(input.Paths) {
		c.say("input", "standard input")
	}
	if len(listed.Paths) > 0 {
		c.showFiles(ctx, "input", listed, c.formats)
	}
	for _, d := range c.drivers {
		if d.check != nil {
			c.passes(d.check(ctx))
		}
	}
	for i := range c.subjects {
		subject := &c.subjects[i]
		subject.Watch, subject.StartAtEnd = false, false
		c.showSubject(ctx, "input", *subject)
	}
	c.checkJoined(ctx)
	return input
}

func (c *checker) showFiles(ctx context.Context, label string, input filesource.Input, formats format.Options) {
	found, err := filesource.Discover(ctx, input)
	if !c.passes(err) {
		return
	}
	var files []filesource.Found
	var size int64
	paths := slices.Clone(input.Paths)
	for _, f := range found {
		if f.Table {
			c.say(label, "%s: a table of %s, %s", f.Name, counted(int64(f.TableFiles), "file"), humanize.IBytes(uint64(f.Size)))
			paths = slices.DeleteFunc(paths, func(path string) bool { return path == f.Name })
		} else {
			files, size = append(files, f), size+f.Size
		}
	}
	if len(paths) > 0 {
		c.say(label, "%s: %s, %s", strings.Join(paths, ", "), counted(int64(len(files)), "file"), humanize.IBytes(uint64(size)))
		c.passes(c.showHeads(ctx, files, formats))
	}
}

func (c *checker) showSubject(ctx context.Context, label string, subject nats.Input) {
	if description, err := natsclient.Connection(subject.Connection).CheckInput(ctx, subject.URL); c.passes(err) {
		c.say(label, "%s: %s", Shown(subject.URL), description)
	}
}

func (c *checker) checkDestination(ctx context.Context, label string, d destination) {
	description, err := d.check(ctx)
	switch {
	case !c.passes(err):
	case description == "":
		c.say(label, "%s", d.name)
	default:
		c.say(label, "%s: %s", d.name, description)
	}
}
