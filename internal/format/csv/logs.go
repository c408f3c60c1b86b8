package csv

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
)

// This file reads the logs that name their own columns: those in the W3C's extended format,
// as from IIS and CloudFront, and AWS's VPC flow logs. Both write a dash for a null.

const fieldsDirective = "#Fields:"

var (
	firstDirectives = []string{"#Software:", "#Version:", "#Date:", "#Start-Date:", "#Remark:", fieldsDirective}
	flowLogFields   = []string{
		"version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport", "protocol", "packets", "bytes", "start", "end",
		"action", "log-status", "vpc-id", "subnet-id", "instance-id", "tcp-flags", "type", "pkt-srcaddr", "pkt-dstaddr", "region", "az-id",
		"flow-direction", "traffic-path", "resource-type", "tgw-id", "tgw-attachment-id",
	}
	logNulls = []string{"-"}
)

// IsLog reports whether a file starts like a log that names its columns. It may return
// flow.ErrShortHead.
func IsLog(head string, end flow.End) (bool, error) {
	if isFlowLog(head) {
		return true, nil
	}
	fields, _, err := readDirectives(head, end)
	return fields != nil, err
}

// isFlowLog reports whether the first line is mostly the names of a flow log's fields,
// with one among them that is no ordinary word.
func isFlowLog(head string) bool {
	head = strings.TrimLeft(head, "\r\n")
	stop := 0
	for stop < len(head) && (head[stop]-'a' < 26 || head[stop] == '-' || head[stop] == ' ') {
		stop++
	}
	if stop < len(head) && !format.LineEnds.Has(head[stop]) {
		return false
	}
	names, known, telling := 0, 0, false
	for name := range strings.FieldsSeq(head[:stop]) {
		names++
		if slices.Contains(flowLogFields, name) {
			known, telling = known+1, telling || strings.Contains(name, "-") || strings.HasSuffix(name, "addr") || strings.HasSuffix(name, "port")
		}
	}
	return telling && known > 1 && 2*known > names
}

// readDirectives returns the columns that the directives at the start of a W3C log name, or
// nil if it is none, and the size of those directives.
func readDirectives(head string, end flow.End) (fields []string, size int, err error) {
	text := strings.TrimLeft(head, "\r\n")
	if !strings.HasPrefix(text, "#") || !slices.ContainsFunc(firstDirectives, func(name string) bool { return hasPrefixFold(text, name) }) {
		return nil, 0, nil
	}
	for {
		stop, next := format.CutLine(head, size, end)
		line := head[size:stop]
		switch {
		case next < 0 && (line == "" || line[0] == '#' || len(head) < format.HeadSize):
			return nil, 0, flow.ErrShortHead // the first row shows the delimiter
		case size == len(head) || strings.TrimSpace(line) != "" && line[0] != '#':
			return fields, size, nil
		}
		if names := fieldsIn(line); names != nil {
			fields = names
		}
		size = next
	}
}

// fieldsIn returns the names in a line that is a Fields directive, or nil.
func fieldsIn(line string) []string {
	if !hasPrefixFold(line, fieldsDirective) {
		return nil
	}
	names := strings.FieldsFunc(line[len(fieldsDirective):], func(c rune) bool { return c == ' ' || c == '\t' || c == ',' })
	if len(names) == 0 {
		return nil
	}
	return names
}

// inspectW3C completes the inspection of a log whose directives take up size bytes.
func inspectW3C(o *format.Options, d dialect, fields []string, head string, size int, end flow.End) (format.Inspection, error) {
	text := head[size:]
	stop, _ := format.CutLine(text, 0, end)
	d.Comment, d.Directives, d.Nulls = '#', true, slices.Concat(d.Nulls, logNulls)
	if d.Delimiter == 0 {
		d.Delimiter = ' '
		if strings.Contains(text[:stop], "\t") {
			d.Delimiter = '\t'
		} else if strings.Contains(head[:size], fields[0]+",") { // as Exchange writes it
			d.Delimiter = ','
		}
	}
	// These two pass on the quotes that clients send.
	if o.Quote == "" && (d.Delimiter == '\t' || strings.Contains(head[:size], "Internet Information Services")) {
		d.Quote = 0
	}
	found := format.Inspection{Dialect: format.Dialect(d), Bytes: size, Lines: format.CountLineEnds(head[:size])}
	found.Columns = fields
	return found, checkColumns(o, fields)
}

// nextDialect returns the dialect of the rows after a comment, or "" if it stays the same.
// IIS writes its directives again when it restarts, and its fields may have changed.
func (c *syntax) nextDialect(comment string) string {
	names := fieldsIn(comment)
	if names == nil || !utf8.ValidString(comment) {
		return ""
	}
	next := format.Dialect(c.dialect)
	next.Columns = UniqueNames(names[:min(len(names), c.scanner.Options.MaxColumns)])
	if slices.Equal(next.Columns, c.Columns) {
		return ""
	}
	return next.Encode()
}
