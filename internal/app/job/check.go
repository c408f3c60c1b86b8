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
	"github.com/streamer/streamer/internal/query/plan"
)

// checkGiveUp is short, because a check should report an outage and not wait it out.
const checkGiveUp = 5 * time.Second

// A checker reports on a program, a line for each finding.
type checker struct {
	*Program
	out      io.Writer
	problems int64
	// noSample says that an input cannot be read until the pipeline has started its own NATS server.
	noSample bool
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
	c.readOnly()
	planned := c.checkInputs(ctx, cmp.Or(run, replay))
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
	if c.problems == 0 && !c.noSample {
		if err := c.preview(ctx, planned); err != nil {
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

// readOnly has every input read what is there now, in order, and change nothing.
func (p *Program) readOnly() {
	p.ignore(p.stateDir())
	for _, part := range p.withInputs() {
		files := &part.files
		files.Watch, files.StartAtEnd, files.After, files.Interleave = false, false, filesource.After{}, false
		for i := range part.subjects {
			part.subjects[i].Watch, part.subjects[i].StartAtEnd = false, false
		}
	}
}

// checkInputs describes the inputs and the steps. It returns the fields that come out.
// withState is the same pipeline as run would have it.
func (c *checker) checkInputs(ctx context.Context, withState *Program) plan.Schema {
	c.showSources(ctx, "input", c.Program)
	for _, d := range c.drivers {
		if d.check != nil {
			c.passes(d.check(ctx))
		}
	}
	for i, in := range c.inputs {
		c.say("named", "%s", in.name)
		if in.merges() {
			c.showSources(ctx, "input", in)
		} else {
			c.showSources(ctx, "joined", in)
		}
		c.showPlan("its step", in, withState.inputs[i])
	}
	c.checkJoined(ctx)
	return c.showPlan("step", c.Program, withState)
}

// showSources lists and describes a program's own files and subjects.
func (c *checker) showSources(ctx context.Context, label string, p *Program) {
	listed := p.files
	listed.Paths = slices.DeleteFunc(slices.Clone(listed.Paths), func(path string) bool { return path == "-" })
	if len(listed.Paths) < len(p.files.Paths) {
		c.say(label, "standard input")
	}
	if len(listed.Paths) > 0 {
		c.showFiles(ctx, label, listed, p.formats)
	}
	for _, subject := range p.subjects {
		c.showSubject(ctx, label, subject)
	}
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
	description, err := natsclient.Connection(subject.Connection).CheckInput(ctx, subject.URL)
	if err != nil && c.servesItself(subject.URL) {
		description, err, c.noSample = onOwnServer+", so there is no sample", nil, true
	}
	if c.passes(err) {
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
