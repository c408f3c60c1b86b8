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

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
)

// A destination is a place for records or for rejects.
type destination struct {
	location
	sink
	isTable bool
}

type output struct {
	destination
	encoder flow.Encoder[record.Block]
	where   steps.Step // zero if it takes all records
}

func (p *Program) compileOutputs() error {
	for _, o := range p.spec.Outputs {
		compiled, err := p.compileOutput(o)
		if err != nil {
			return err
		}
		p.outputs = append(p.outputs, compiled)
	}
	return nil
}

func (p *Program) compileRejects() error {
	to, first := p.rejectsTo(), p.spec.Outputs[0]
	if to == "" {
		return nil
	}
	rejects, err := p.compileDestination(spec.Output{To: to, Overwrite: first.Overwrite, RollInterval: first.RollInterval, OmitEmpty: true})
	switch {
	case err == nil:
		p.rejects = &rejects
		return nil
	case p.spec.Rejects == "" && p.spec.Cluster == "":
		return fmt.Errorf("--state %s cannot hold the rejects: %w", Shown(p.State), err)
	}
	return fmt.Errorf("--rejects: %w", err)
}

// outputsUpdate reports whether every output can update and delete what it has written.
func (p *Program) outputsUpdate() bool {
	return !slices.ContainsFunc(p.spec.Outputs, func(o spec.Output) bool { return !o.IsTable() })
}

// destinations returns those of the outputs, and then that of the rejects.
func (p *Program) destinations() (all []destination) {
	for _, o := range p.outputs {
		all = append(all, o.destination)
	}
	if p.rejects != nil {
		all = append(all, *p.rejects)
	}
	return all
}

// rejectsTo returns where bad records go, or "" if the first one ends the run.
func (p *Program) rejectsTo() string {
	switch {
	case p.spec.Rejects != "" || p.mode != Run:
		return p.spec.Rejects
	case p.spec.Cluster != "":
		return strings.TrimSuffix(p.spec.Cluster, "/") + "/streamer-rejects." + p.spec.Name
	case spec.IsNATS(p.State):
		slash := strings.LastIndexByte(p.State, '/')
		return p.State[:slash] + "/streamer-rejects." + p.State[slash+1:]
	}
	return filepath.Join(p.State, "rejects") + "/"
}

func (p *Program) compileOutput(o spec.Output) (compiled output, err error) {
	compiled.destination, err = p.compileDestination(o)
	if err != nil {
		return compiled, err
	}
	if o.Where != "" {
		compiled.where, err = steps.Where(o.Where, p.locale)
		if err != nil {
			return compiled, fmt.Errorf("%s: where of %s: %w", o.WherePlace, compiled.name, err)
		}
	}
	if o.IsTable() { // it has an encoder of its own
		return compiled, nil
	}
	if compiled.hasFiles() && o.Format == "" && slices.Contains([]string{".xlsx", ".xls", ".ods"}, strings.ToLower(filepath.Ext(o.To))) {
		return compiled, fmt.Errorf("cannot write the workbook %s: name a .csv file, and add --output-format spreadsheet", compiled.name)
	}
	onTerminal := compiled.standard && term.IsTerminal(int(os.Stdout.Fd()))
	switch {
	case onTerminal && p.mode == Replay:
		o.Format = cmp.Or(o.Format, format.Table)
	case compiled.hasFiles():
		o.Format = cmp.Or(o.Format, format.OfPath(o.To))
	}
	if onTerminal && (o.Format == format.Parquet || o.Compress != "") {
		return compiled, errors.New("binary output would garble the terminal: name a file with -o, or redirect it")
	}
	options, err := p.encodeOptions(o)
	if err != nil {
		return compiled, fmt.Errorf("%s: %w", compiled.name, err)
	}
	options.Widens = p.canRepeat()
	compiled.encoder, err = encode.NewWith(o.Format, options)
	if onTerminal {
		compiled.encoder = terminal.Encoder[record.Block]{Encoder: compiled.encoder}
	}
	return compiled, err
}

// bareAddress matches a server's address without a scheme.
var bareAddress = regexp.MustCompile(`^((?:localhost|\d+(?:\.\d+){3}):\d+)(?:/?[^/]|$)`)

// brokenURL returns the start of a path that is probably a URL without its scheme
// or without one of its slashes, or "".
func brokenURL(path string) string {
	if match := bareAddress.FindStringSubmatch(path); match != nil {
		return match[1]
	}
	scheme, rest, found := strings.Cut(path, ":")
	if found && !strings.HasPrefix(rest, "//") && slices.ContainsFunc(connectors, func(c connector) bool { return c.schemes[0] == scheme }) {
		return scheme + ":"
	}
	return ""
}

func (p *Program) compileDestination(o spec.Output) (d destination, err error) {
	if start := brokenURL(o.To); start != "" {
		return d, fmt.Errorf("the output %s… would be a local path: write a URL such as %s, or put ./ before it", start, urlForms())
	}
	d.location, err = p.locate("write to", o.To)
	if err != nil {
		return d, err
	}
	switch {
	case !o.IsTable():
		err = checkNoTable(o)
	case spec.IsNATS(o.To):
		err = fmt.Errorf("%s cannot hold a table: name a folder or a remote store", d.name)
	case !d.standard:
		d.shape = flow.Parts
	}
	if err := cmp.Or(err, p.checkShared(d.location, o)); err != nil {
		return d, err
	}
	d.isTable = o.IsTable()
	d.sink, err = d.driver.sink(d.location, o)
	return d, err
}
