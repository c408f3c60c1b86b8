package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
)

// A destination is a place for records or for rejects.
type destination struct {
	kind spec.Kind
	// name is the place as the user wrote it, without credentials.
	name    string
	parts   filesink.Options // unless it is a subject
	s3      *s3.Client
	subject nats.Output
}

type output struct {
	destination
	encoder flow.Encoder[record.Block]
	where   steps.Step // zero for all records
}

func (p *Plan) compileOutputs() error {
	var all []destination
	for _, o := range p.spec.Outputs {
		compiled, err := p.compileOutput(o)
		if err != nil {
			return err
		}
		p.outputs, all = append(p.outputs, compiled), append(all, compiled.destination)
	}
	if to := p.rejectsTo(); to != "" {
		first := p.spec.Outputs[0]
		rejects, err := p.destinationOf(spec.Output{To: to, Overwrite: first.Overwrite, RollInterval: first.RollInterval})
		if err != nil && p.spec.Rejects == "" && p.spec.Cluster == "" {
			return fmt.Errorf("--state %s cannot hold the rejects: %w", Shown(p.State), err)
		} else if err != nil {
			return fmt.Errorf("--rejects: %w", err)
		}
		rejects.parts.OmitEmpty = true
		p.rejects, all = &rejects, append(all, rejects)
	}
	for i, d := range all {
		for _, other := range all[:i] {
			if d.holds(other) || other.holds(d) {
				return fmt.Errorf("%s and %s are one place, or one is inside the other: keep outputs and rejects apart", other.name, d.name)
			}
		}
		if d.kind == spec.Directory && !p.atomic() && canonical(d.parts.Path) == canonical(p.State) {
			return fmt.Errorf("%s is the state's directory too, so its readers would take the state for records: name another with --state", d.name)
		}
		if input := p.fedBy(d); input != "" {
			return fmt.Errorf("the input %s would read what is written to %s: keep them apart", input, d.name)
		}
		if d.kind != spec.Subject && d.kind != spec.Stdout {
			p.files.Ignore = append(p.files.Ignore, d.parts.Path)
		}
	}
	if dir := p.stateDir(); !p.atomic() || p.spec.ServeNATS != "" {
		p.files.Ignore = append(p.files.Ignore, dir)
	}
	return nil
}

func (p *Plan) rejectsTo() string {
	switch {
	case p.spec.Rejects != "" || p.mode != Run:
		return p.spec.Rejects
	case p.spec.Cluster != "":
		return strings.TrimSuffix(p.spec.Cluster, "/") + "/streamer-rejects." + p.spec.Name
	case spec.KindOf(p.State) == spec.Subject:
		slash := strings.LastIndexByte(p.State, '/')
		return p.State[:slash] + "/streamer-rejects." + p.State[slash+1:]
	}
	return filepath.Join(p.State, "rejects") + "/"
}

func (p *Plan) compileOutput(o spec.Output) (compiled output, err error) {
	if compiled.destination, err = p.destinationOf(o); err != nil {
		return compiled, err
	}
	if o.Where != "" {
		if compiled.where, err = steps.Where(o.Where, p.locale); err != nil {
			return compiled, fmt.Errorf("%s: where of %s: %w", o.WherePlace, compiled.name, err)
		}
	}
	if compiled.kind != spec.Subject && o.Format == "" && slices.Contains([]string{".xlsx", ".xls", ".ods"}, strings.ToLower(filepath.Ext(o.To))) {
		return compiled, fmt.Errorf("cannot write the workbook %s: name a .csv file, and add --output-format spreadsheet", compiled.name)
	}
	onTerminal := compiled.kind == spec.Stdout && term.IsTerminal(int(os.Stdout.Fd()))
	switch {
	case onTerminal && p.mode == Replay:
		o.Format = cmp.Or(o.Format, format.Table)
	case compiled.kind != spec.Subject:
		o.Format = cmp.Or(o.Format, format.OfPath(o.To))
	}
	if onTerminal && (o.Format == format.Parquet || o.Compress != "") {
		return compiled, errors.New("binary output would garble the terminal: name a file with -o, or redirect it")
	}
	if compiled.encoder, err = encode.New(o.Format); onTerminal {
		compiled.encoder = terminal.Encoder[record.Block]{Encoder: compiled.encoder}
	}
	return compiled, err
}

// brokenURL matches a URL that lacks its scheme, or a slash of it.
var brokenURL = regexp.MustCompile(`^((?:localhost|\d+(?:\.\d+){3}):\d+|s3:|nats:)(?:/?[^/]|$)`)

func (p *Plan) destinationOf(o spec.Output) (destination, error) {
	d := destination{kind: spec.KindOf(o.To), name: Shown(o.To), parts: filesink.Options{
		Path: spec.Local(o.To), Overwrite: o.Overwrite, Inputs: p.inputPaths(), PartitionBy: o.PartitionBy.Split(),
		Compress: filesink.Compression(o.Compress), RollSize: int64(o.RollSize), RollInterval: o.RollInterval.ZeroAs(-1),
	}}
	if start := brokenURL.FindStringSubmatch(o.To); start != nil {
		return d, fmt.Errorf("the output %s… would be a local path: write nats://HOST:PORT/SUBJECT or s3://BUCKET/PREFIX, or put ./ before it", start[1])
	}
	switch d.kind {
	case spec.Unknown:
		return d, fmt.Errorf("cannot write to %s: an output is a path, -, or a file://, s3:// or nats:// URL", d.name)
	case spec.Subject:
		d.subject = nats.Output{
			URL: o.To, Connection: Connection(p.spec), Pack: o.Pack, AtLeastOnce: o.Delivery == "at-least-once",
			OnGap: gapPolicies[o.OnGap], Replicas: p.spec.NATS.Replicas,
		}
		return d, d.subject.Validate()
	case spec.S3:
		d.s3 = p.s3
		if err := s3.Validate(o.To); err != nil {
			return d, err
		}
		if err := d.parts.Validate(namesObject(o.To), p.atomic()); err != nil {
			return d, fmt.Errorf("output %s: %w", d.name, err)
		}
		return d, nil
	case spec.Stdout:
		d.name = string(spec.Stdout)
	}
	if p.atomic() {
		return d, fs.CheckOutput(d.parts, fs.AtomicRun)
	}
	err := fs.CheckOutput(d.parts, fs.LaterRun)
	if d.kind == spec.Directory {
		// The path names the output in the state, so all its spellings must be one.
		d.parts.Path = canonical(d.parts.Path) + "/"
	}
	return d, err
}

// namesObject reports whether an S3 URL is that of one object, and not of a bucket or prefix.
func namesObject(url string) bool { return strings.Count(url, "/") > 2 && filesink.NamesFile(url) }

// write ends a stream in a destination, and returns the stage that does it.
func write[T any](items flow.Stream[T], encoder flow.Encoder[T], to destination) *flow.Stage {
	before := len(items.Pipeline().Stages())
	switch to.kind {
	case spec.Subject:
		nats.To(items, encoder, to.subject)
	case spec.S3:
		s3.To(items, encoder, to.s3, to.parts)
	default:
		fs.To(items, encoder, to.parts)
	}
	return items.Pipeline().Stages()[before]
}
