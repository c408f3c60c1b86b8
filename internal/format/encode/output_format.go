package encode

import (
	"context"
	"fmt"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
)

// formatKey is where an output's stage saves its format.
const formatKey = "format"

// firstLinesBytes is how much of an output's first lines is held back. It is small,
// because nearly every job on logs pays for copying them.
const firstLinesBytes = 512 << 10

// An outputFormat is the one format of all the parts of an output. The first
// records fix it, for later runs and for the other workers of a cluster too.
type outputFormat struct {
	stage          *flow.Stage
	agreeWithLanes agreeFunc // nil outside a cluster
	// asked is the format that the user named, or empty for that of the input.
	asked string
	// fixed is empty until the output has had a record.
	fixed   string
	unsaved bool
}

func newOutputFormat(stage *flow.Stage, agreeWithLanes agreeFunc, asked string) *outputFormat {
	f := &outputFormat{stage: stage, agreeWithLanes: agreeWithLanes, asked: asked}
	stage.OnRecovered(func(ctx context.Context) error {
		saved, err := stage.Get(ctx, formatKey)
		if err != nil || saved == nil {
			return err
		}
		return f.adopt(string(saved))
	})
	return f
}

// fix makes proposed the output's format, unless another worker was first.
func (f *outputFormat) fix(ctx context.Context, proposed string) error {
	if f.agreeWithLanes != nil {
		agreed, err := f.agreeWithLanes(ctx, formatKey+" "+f.stage.StateID(), map[string][]byte{formatKey: []byte(proposed)})
		if err != nil {
			return fmt.Errorf("agreeing on the format of %s with the cluster: %w", f.stage.ID(), err)
		}
		proposed = string(agreed[formatKey])
	}
	f.unsaved = true
	return f.adopt(proposed)
}

func (f *outputFormat) adopt(formatName string) error {
	if f.asked != "" && f.asked != formatName {
		return option.Errorf("%s is written as %s, and an output has one format: use --output-format %s, or name another output for %s",
			f.stage.ID(), formatName, formatName, f.asked)
	}
	f.fixed = formatName
	return nil
}

// save is called at each barrier.
func (f *outputFormat) save() {
	if f.unsaved {
		f.stage.Put(formatKey, []byte(f.fixed))
		f.unsaved = false
	}
}

// addToParts is add for a folder of parts, which gives every block the output's format.
//
// Lines cannot hold a second field, such as that of a name=value folder. So the
// first lines are held back as a sample, in case records with more fields follow.
func (c *layoutChooser) addToParts(ctx context.Context, prepared outputBlock, out *flow.Batch[outputBlock]) error {
	switch {
	case len(prepared.Rows) == 0:
		return nil
	case c.parts.fixed != "":
	case c.formatName == "" && prepared.formatName == format.Lines:
		prepared.names = prepared.Names()
		c.firstLines.add(prepared)
		if c.firstLines.bytes < firstLinesBytes {
			return nil
		}
		return c.fixFormat(ctx, format.Lines, out)
	default:
		if err := c.fixFormat(ctx, prepared.formatName, out); err != nil {
			return err
		}
	}
	if prepared.formatName == c.parts.fixed {
		return c.add(ctx, prepared, out)
	}
	if c.parts.fixed == format.Lines && prepared.Objects == nil && len(prepared.Columns) != 1 {
		out.Rejects = prepared.Fail(out.Rejects, option.Errorf(
			"%s is written as lines, which cannot hold the fields %q: choose one with --select, or start a new output with --output-format jsonl",
			c.target.Name, prepared.Schema.Names()))
		return nil
	}
	prepared.formatName, prepared.names = c.parts.fixed, prepared.Names()
	return c.add(ctx, prepared, out)
}

// fixFormat fixes the output's format, and passes on the lines that waited for it.
func (c *layoutChooser) fixFormat(ctx context.Context, proposed string, out *flow.Batch[outputBlock]) error {
	if err := c.parts.fix(ctx, proposed); err != nil {
		return err
	}
	waiting := c.firstLines.blocks
	c.firstLines = sample{}
	for _, prepared := range waiting {
		if err := c.addToParts(ctx, prepared, out); err != nil {
			return err
		}
	}
	return nil
}

// addAllToParts is addAll for a folder of parts. No lines wait past a barrier.
func (c *layoutChooser) addAllToParts(ctx context.Context, in *flow.Batch[outputBlock], out *flow.Batch[outputBlock]) error {
	for _, prepared := range in.Items {
		if err := c.addToParts(ctx, prepared, out); err != nil {
			return err
		}
	}
	if len(c.firstLines.blocks) > 0 && (in.Barrier != nil || c.firstLines.interactive) {
		if err := c.fixFormat(ctx, format.Lines, out); err != nil {
			return err
		}
	}
	if in.Barrier != nil {
		c.parts.save()
	}
	return nil
}
