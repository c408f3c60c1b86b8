package job

import (
	"cmp"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/query/types"
)

// formatOptions says how the input's files are read. The steps must have been compiled.
func (p *Program) formatOptions() format.Options {
	in := &p.spec.Input
	o := format.Options{
		Format: fileFormat(in.Format), Encoding: in.Encoding, Columns: in.Columns.Split(), NoHeader: in.NoHeader, HeaderRow: in.HeaderRow,
		Delimiter: in.Delimiter, Quote: in.Quote, Escape: in.Escape, Comment: in.Comment, Nulls: in.Nulls.Split(),
		Footer: in.Footer.N, NoFooter: in.Footer.IsExplicitZero(), Subtotals: in.Subtotals,
		KeepSpaces: in.KeepSpaces, KeepEmptyRows: in.KeepEmptyRows, RecordStart: in.RecordStart, Records: in.Records,
		MaxRecord: int(in.MaxRecord), MaxFile: int(in.MaxFile), MaxColumns: in.MaxColumns, MaxDepth: in.MaxDepth, Log: p.log,
	}
	for _, field := range p.fieldsRead(p.route()) {
		if record.Refers(field, "line") {
			o.KeepLines = true
		} else if !slices.Contains(placeFields, field) {
			o.Fields = append(o.Fields, field)
		}
	}
	if route := p.route(); len(route) > 0 && strings.EqualFold(route[0].Parse, "docker") {
		o.Format = cmp.Or(o.Format, format.Lines) // its lines are JSON, and may be named so
	}
	return o
}

// placeFields say where a record was read.
var placeFields = []string{"_file", "_line", "_offset"}

// fieldsRead returns the fields that some steps, and the outputs after them, read and have not made.
func (p *Program) fieldsRead(chain []step) (fields []string) {
	var made []types.Field
	read := func(names ...string) {
		for _, name := range names {
			if !slices.ContainsFunc(made, func(f types.Field) bool { return record.Refers(name, f.Name) }) {
				fields = append(fields, name)
			}
		}
	}
	for _, s := range planOf(chain) {
		read(s.Reads.Fields...)
		if s.Reads.Others == plan.DropsOthers || s.MakesOthers {
			return fields
		}
		made = append(made, s.Made(plan.Schema{}).Fields...)
	}
	if p.joinReads != nil {
		return fields
	}
	for _, o := range p.spec.Outputs {
		read(p.fieldsOf(o)...)
	}
	return fields
}

// fieldsOf returns the fields that an output names. One that writes lines needs "line", unless a step gives it another.
func (p *Program) fieldsOf(o spec.Output) []string {
	fields := o.PartitionBy.Split()
	if where, err := steps.Where(o.Where, p.locale); o.Where != "" && err == nil {
		fields = append(fields, where.Reads.Fields...)
	}
	if cmp.Or(o.Format, format.OfPath(o.To)) == format.Lines || strings.Contains(o.To, "{line}") {
		fields = append(fields, "line")
	}
	return fields
}

func (p *Program) parseOptions() steps.ParseOptions {
	return steps.ParseOptions{Zone: p.locale.Zone, Nulls: p.spec.Input.Nulls.Split()}
}

// joinsLines reports whether a step joins the lines of a log, which then has to be read as it was written.
func (p *Program) joinsLines() bool {
	return slices.ContainsFunc(p.route(), func(s step) bool { return s.compiled.State == steps.PartialLines })
}
