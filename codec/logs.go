package codec

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/logs"
	"github.com/streamer/streamer/internal/query/record"
)

// A LogFormat is a well-known kind of log.
type LogFormat string

// The formats of [Log]. The logs that name their own columns, such as IIS's, are read by [CSV].
const (
	// Syslog is RFC 3164 or RFC 5424.
	Syslog LogFormat = "syslog"
	// ALB is the access log of AWS's Application Load Balancer.
	ALB LogFormat = "alb"
	// S3Access is S3's server access log.
	S3Access LogFormat = "s3-access"
	// CRI is a container's log under Kubernetes, and Docker that of Docker's json-file
	// driver. Read them as [ContainerLine], and pass those to [JoinContainerLines].
	CRI    LogFormat = "cri"
	Docker LogFormat = "docker"
)

// Log reads each line of a log as a struct, by its `csv` tags and with the rules of [CSV].
// docs/formats.md lists the fields of each format. Blank lines are skipped.
func Log[T any](name LogFormat, options ...Options) flow.Decoder[T] {
	fields, err := fieldsOf[T]("csv")
	log, known := logs.Named(string(name))
	if !known {
		err = fmt.Errorf("codec: there is no log format %q", name)
	}
	locales := localesOf(fields, options)
	c := newCodec(format.Lines, options, func() blockReader[T] {
		p := &logParser{Format: log, schema: record.NewSchema(log.Fields...), zone: localeOf(options).Zone}
		read := newStructReader[T](fields, locales)
		return func(lines *record.Block, out *flow.Batch[T]) {
			parsed := p.parse(*lines, &out.Rejects)
			read(&parsed, out)
		}
	}, nil)
	c.err = cmp.Or(c.err, err)
	return c
}

// A logParser is one worker's state for turning blocks of lines into blocks of a log's fields.
type logParser struct {
	logs.Format
	schema *record.Schema
	zone   *time.Location
	arena  record.Arena
	cells  []record.Value
}

func (p *logParser) parse(block record.Block, rejects *[]flow.Reject) record.Block {
	p.arena.Reset()
	clock, rows := logs.Clock{Zone: p.zone, Modified: block.Modified()}, p.arena.Rows.Take(len(block.Rows))[:0]
	columns := make([]record.Computed, len(p.Fields))
	for c := range columns {
		columns[c].Values = p.arena.Values.Take(len(block.Rows))[:0]
	}
	for i, line := range block.Columns[0].Gather(&p.arena, block.Rows) {
		if strings.TrimSpace(line.Text()) == "" {
			continue
		}
		var err error
		p.cells, err = p.Parse(p.cells[:0], &p.arena, line.Text(), clock)
		if err != nil {
			*rejects = append(*rejects, block.Reject(block.Rows[i], err.Error()))
			continue
		}
		rows = append(rows, block.Rows[i])
		for c, cell := range p.cells {
			columns[c].Values = append(columns[c].Values, cell)
		}
	}
	block.Schema, block.Rows, block.Columns = p.schema, rows, make([]record.Column, len(columns))
	for c := range columns {
		columns[c].Rows, block.Columns[c] = rows, &columns[c]
	}
	return block
}

// A ContainerLine is a line of a [CRI] or [Docker] log.
type ContainerLine struct {
	Time   time.Time `csv:"time,omitempty"`
	Stream string    `csv:"stream"`
	Line   string    `csv:"line"`
	// Partial says that the next line of the same stream continues this one.
	Partial bool `csv:"_partial"`
}

// JoinContainerLines joins the parts into which a runtime splits long lines, also across a
// restart. Set OldestFirst in the source's input to join them across a rotation too. A line
// whose end has not come after five minutes is passed on with Partial set.
func JoinContainerLines(parts flow.Stream[ContainerLine]) flow.Stream[ContainerLine] {
	stage := parts.Pipeline().Stage("join lines")
	joiner := logs.NewJoiner(stage)
	return flow.Serial(parts.Through(stage), func(_ context.Context, in, out *flow.Batch[ContainerLine]) error {
		emit := func(line *logs.Line, partial bool) {
			moment, _ := time.Parse(time.RFC3339Nano, line.Time) // it was formatted below
			out.Items = append(out.Items, ContainerLine{moment, line.Stream, string(line.Text), partial})
			out.Origins = append(out.Origins, line.Origin)
		}
		for i, part := range in.Items {
			line := joiner.Open(in.Origin(i), part.Stream)
			if line == nil && part.Partial {
				line = joiner.Start(logs.Line{Origin: in.Origin(i), Time: part.Time.Format(time.RFC3339Nano), Stream: part.Stream})
			}
			if line == nil {
				out.Items, out.Origins = append(out.Items, part), append(out.Origins, in.Origin(i))
			} else if joiner.Add(line, part.Line, part.Partial) {
				emit(line, part.Partial)
			}
		}
		if in.Barrier != nil {
			for _, line := range joiner.Checkpoint(in.Barrier) {
				emit(line, true)
			}
		}
		return nil
	})
}
