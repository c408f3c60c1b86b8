package record

import (
	"cmp"
	"slices"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// A JSONWriter writes rows of a block as JSON objects.
type JSONWriter struct {
	block   *Block
	rows    []uint32
	columns []jsonColumn
	joiner  simd.Joiner // of the columns, if the block has no objects

	// These describe the objects that have the names of planned.
	planned *jsonscan.Node
	runs    []memberRun
	written []bool // by column: it replaces a member
}

// A jsonColumn is the JSON of a column's values, each of which is a text between two copies of
// quote. So most strings need not be copied.
type jsonColumn struct {
	texts []string
	quote string
}

// NewJSONWriter returns a writer for some of the block's rows.
func (b *Block) NewJSONWriter(a *Arena, rows []uint32) *JSONWriter {
	w := &JSONWriter{block: b, rows: rows, columns: make([]jsonColumn, len(b.Columns))}
	for i, column := range b.Columns {
		c := &w.columns[i]
		c.texts = a.Render(column, rows, func(v *Vector) (texts []string) {
			texts, c.quote = w.render(a, v)
			return texts
		})
	}
	if b.Objects != nil {
		w.written = make([]bool, len(b.Columns))
		return w
	}
	before := "{"
	for i, c := range w.columns {
		w.joiner.Add(before+b.Schema.labels[i][1:]+c.quote, c.texts)
		before = c.quote + ","
	}
	if len(w.columns) > 0 {
		before = before[:len(before)-1]
	}
	w.joiner.Add(before+"}\n", nil)
	return w
}

// render returns the parts of a jsonColumn. In a block of objects, an Absent has no text.
func (w *JSONWriter) render(a *Arena, v *Vector) (texts []string, quote string) {
	appendValue := func(dst []byte, value Value) []byte {
		if value.kind == Absent && w.block.Objects != nil {
			return dst
		}
		return value.AppendJSON(dst)
	}
	switch {
	case !v.IsText() && v.Kind != Time:
		return v.AsTexts(a, appendValue), ""
	case v.Misfit != nil:
		texts = a.Texts.Take(v.Len)
		for i := range texts {
			texts[i] = a.Keep(appendValue(a.Buffer(), v.At(i)))
		}
		return texts, ""
	case v.Kind == Time:
		return v.AsTexts(a, nil), `"`
	}
	texts, shared := v.Texts, true
	for i, traits := range v.Traits {
		if traits&Plain != 0 {
			continue
		}
		if shared {
			texts, shared = a.Texts.clone(texts), false
		}
		quoted := a.Keep(v.At(i).AppendJSON(a.Buffer()))
		texts[i] = quoted[1 : len(quoted)-1]
	}
	return texts, `"`
}

// AppendLines implements format.RowWriter.
func (w *JSONWriter) AppendLines(dst []byte, indexes []uint32) []byte {
	if w.block.Objects == nil {
		return w.joiner.Append(dst, indexes)
	}
	for _, i := range indexes {
		dst = append(w.appendObject(dst, i), '\n')
	}
	return dst
}

// Append writes the i-th row, without a line end.
func (w *JSONWriter) Append(dst []byte, i int) []byte {
	dst = w.AppendLines(dst, []uint32{uint32(i)})
	return dst[:len(dst)-1]
}

// appendObject writes a row of a block of objects. Members that no step has changed are copied verbatim.
func (w *JSONWriter) appendObject(dst []byte, i uint32) []byte {
	b, start := w.block, len(dst)
	object := &b.Objects[w.rows[i]]
	if len(b.Columns) == 0 && len(b.Dropped) == 0 {
		return append(dst, object.Text...)
	}
	dst = w.appendMembers(dst, object, i)
	for c := range w.columns {
		if column := &w.columns[c]; !w.written[c] && (column.texts[i] != "" || column.quote != "") {
			dst = column.append(unchecked.Append(dst, b.Schema.labels[c]), i)
		}
	}
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{' // in place of the first comma
	return append(dst, '}')
}

func (c *jsonColumn) append(dst []byte, i uint32) []byte {
	if c.quote == "" {
		return unchecked.Append(dst, cmp.Or(c.texts[i], "null"))
	}
	return append(unchecked.Append(append(dst, '"'), c.texts[i]), '"')
}

// A memberRun is consecutive members that are copied in one piece, or one that a column replaces.
type memberRun struct {
	first, last int
	column      int // -1 if they are copied
}

// appendMembers writes the members of a row's own object, each after a comma. It uses a
// column's value where one replaces a member.
func (w *JSONWriter) appendMembers(dst []byte, object *jsonscan.Node, i uint32) []byte {
	if w.planned == nil || !object.HasNamesOf(w.planned) {
		w.plan(object)
	}
	for _, run := range w.runs {
		if run.column >= 0 {
			dst = w.columns[run.column].append(unchecked.Append(dst, w.block.Schema.labels[run.column]), i)
			continue
		}
		// Space between members is left out, so those that have some are copied apart.
		from := object.Members[run.first].NameStart - 1
		for k := run.first; k <= run.last; k++ {
			end := object.Members[k].End
			if k == run.last {
				dst = append(append(dst, ','), object.Text[from:end]...)
			} else if next := object.Members[k+1].NameStart - 1; next != end+1 {
				dst, from = unchecked.Append(append(dst, ','), object.Text[from:end]), next
			}
		}
	}
	return dst
}

// plan sets w.runs and w.written for the objects that have the names of a given one.
func (w *JSONWriter) plan(object *jsonscan.Node) {
	w.planned, w.runs = object, w.runs[:0]
	clear(w.written)
	for k, member := range object.Members {
		name, n := object.Name(member), len(w.runs)
		switch c := slices.Index(w.block.Schema.names, name); {
		case c >= 0:
			w.runs, w.written[c] = append(w.runs, memberRun{k, k, c}), true
		case slices.Contains(w.block.Dropped, name):
		case n > 0 && w.runs[n-1].column < 0 && w.runs[n-1].last == k-1:
			w.runs[n-1].last = k
		default:
			w.runs = append(w.runs, memberRun{k, k, -1})
		}
	}
}
