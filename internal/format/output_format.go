package format

import (
	"context"
	"fmt"

	"github.com/streamer/streamer/flow"
)

// formatKey is where an output's stage saves its format.
const formatKey = "format"

// An outputFormat is the one format of all the parts of an output. The first
// records settle it, for later runs and for the other workers of a cluster too.
type outputFormat struct {
	stage  *flow.Stage
	shared sharedStore // nil outside a cluster
	// asked is the format that the user named, or empty for that of the input.
	asked string
	// settled is empty until the output has had a record.
	settled string
	unsaved bool
}

func newOutputFormat(stage *flow.Stage, shared sharedStore, asked string) *outputFormat {
	f := &outputFormat{stage: stage, shared: shared, asked: asked}
	stage.OnRecovered(func(ctx context.Context) error {
		saved, err := stage.Get(ctx, formatKey)
		if err != nil || saved == nil {
			return err
		}
		return f.adopt(string(saved))
	})
	return f
}

// settle makes proposed the output's format, unless another worker was first.
func (f *outputFormat) settle(ctx context.Context, proposed string) error {
	if f.shared != nil {
		agreed, err := f.shared.Agree(ctx, formatKey+" "+f.stage.ID(), map[string][]byte{formatKey: []byte(proposed)})
		if err != nil {
			return fmt.Errorf("settling the format of %s with the cluster: %w", f.stage.ID(), err)
		}
		proposed = string(agreed[formatKey])
	}
	f.unsaved = true
	return f.adopt(proposed)
}

func (f *outputFormat) adopt(format string) error {
	if f.asked != "" && f.asked != format {
		return fmt.Errorf("%s is written as %s, and an output has one format: use --output-format %s, or name another output for %s",
			f.stage.ID(), format, format, f.asked)
	}
	f.settled = format
	return nil
}

// save is called at each barrier.
func (f *outputFormat) save() {
	if f.unsaved {
		f.stage.Put(formatKey, []byte(f.settled))
		f.unsaved = false
	}
}

// addToParts is add for a folder of parts, which gives every block the output's format.
//
// Lines cannot hold a second field, such as that of a name=value folder. So the
// first lines are held back as a sample, in case records with more fields follow.
func (p *planner) addToParts(ctx context.Context, planned plan, out *flow.Batch[plan]) error {
	switch {
	case len(planned.Rows) == 0:
		return nil
	case p.parts.settled != "":
	case p.format == "" && planned.format == Lines:
		planned.names = planned.Names()
		p.firstLines.hold(planned)
		if !p.firstLines.full() {
			return nil
		}
		return p.settleFormat(ctx, Lines, out)
	default:
		if err := p.settleFormat(ctx, planned.format, out); err != nil {
			return err
		}
	}
	if planned.format == p.parts.settled {
		return p.add(ctx, planned, out)
	}
	if p.parts.settled == Lines && planned.Objects == nil && len(planned.Columns) != 1 {
		out.Rejects = planned.Fail(out.Rejects, fmt.Errorf(
			"%s is written as lines, which cannot hold the fields %q: choose one with --select, or start a new output with --output-format jsonl",
			p.target.Name, planned.Schema.Names()))
		return nil
	}
	planned.format, planned.names = p.parts.settled, planned.Names()
	return p.add(ctx, planned, out)
}

// settleFormat settles the output's format, and passes on the lines that waited for it.
func (p *planner) settleFormat(ctx context.Context, proposed string, out *flow.Batch[plan]) error {
	if err := p.parts.settle(ctx, proposed); err != nil {
		return err
	}
	waiting := p.firstLines.plans
	p.firstLines = holding{}
	for _, planned := range waiting {
		if err := p.addToParts(ctx, planned, out); err != nil {
			return err
		}
	}
	return nil
}

// planParts takes a batch for a folder of parts. No lines wait past a barrier.
func (p *planner) planParts(ctx context.Context, in *flow.Batch[plan], out *flow.Batch[plan]) error {
	for _, planned := range in.Items {
		if err := p.addToParts(ctx, planned, out); err != nil {
			return err
		}
	}
	if len(p.firstLines.plans) > 0 && (in.Barrier != nil || p.firstLines.awaited) {
		if err := p.settleFormat(ctx, Lines, out); err != nil {
			return err
		}
	}
	if in.Barrier != nil {
		p.parts.save()
	}
	return nil
}
