package steps

import (
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/lineparse"
	"github.com/streamer/streamer/internal/query/types"
)

const lineField = "line"

// ParseOptions are the input's options that apply to parsed lines too.
type ParseOptions struct {
	// Zone is that of times that name none. Nil means UTC.
	Zone *time.Location
	// Nulls are the cells that mean null.
	Nulls []string
}

// Parse replaces the field "line" by the fields that its text holds. how is "json", or a
// name that lineparse.New accepts. A line that cannot be parsed is rejected.
func Parse(how string, options ParseOptions) (Step, error) {
	if strings.EqualFold(how, "json") || strings.EqualFold(how, format.JSONLines) {
		return parseWith(true, nil, func() parser { return new(jsonParser).parse }), nil
	}
	s, err := lineparse.New(how)
	if err != nil {
		return Step{}, err
	}
	step := parseWith(s.SkipsBlankLines, s.Names, func() parser { return (&cellParser{ParseOptions: options, parser: s}).parse })
	if s.Splits {
		return withJoin(step), nil
	}
	return step, nil
}

// A parser parses the lines of one block, and appends the resulting blocks to out.
type parser func(w *workspace, lines lines, out []record.Block) []record.Block

// lines are the texts to parse. before is the block that they came from, and rest is that
// block without the field "line".
type lines struct {
	texts        []record.Value
	rest, before record.Block
}

func (l *lines) reject(w *workspace, i int, cause string) {
	w.rejects = append(w.rejects, l.before.Reject(l.rest.Rows[i], cause))
}

// parseWith returns a step that parses lines. names is nil if the fields differ from line to line.
func parseWith(skipBlank bool, names []string, newParser func() parser) Step {
	line := expr.Field(lineField, record.Locale{})
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		return visitBlocks(in, stage, []*expr.Expr{line}, func() visitor[record.Block] {
			parse, dropper := newParser(), record.Dropper{Names: []string{lineField}}
			return func(w *workspace, block record.Block, out []record.Block) ([]record.Block, error) {
				values, err := line.Eval(&w.Arena, &block)
				if err != nil {
					return nil, err
				}
				l := lines{texts: w.Values.Take(len(values))[:0], rest: dropper.Apply(&w.Arena, block), before: block}
				l.rest.Rows = w.Rows.Take(len(values))[:0]
				for i, value := range values {
					if text := w.Text(value); !skipBlank || !isBlank(text) || block.Format != format.Lines {
						l.texts, l.rest.Rows = append(l.texts, record.NewText(text, 0)), append(l.rest.Rows, block.Rows[i])
					}
				}
				rejected := len(w.rejects)
				out = parse(w, l, out)
				stage.Stats.Records.Add(int64(len(l.texts) - (len(w.rejects) - rejected)))
				return out, nil
			}
		})
	}
	makes := func(plan.Schema) (fields []types.Field) {
		for _, name := range names {
			fields = append(fields, types.Field{Name: name})
		}
		return fields
	}
	return Step{apply, plan.Step{
		Reads: plan.Reads{Fields: []string{lineField}, Others: plan.PassesOthers},
		Makes: makes, MakesOthers: names == nil, Removes: []string{lineField},
	}}
}

func isBlank(line string) bool {
	return (line == "" || line[0]-'!' > '~'-'!') && strings.TrimSpace(line) == ""
}

// variableFormat returns the default output format for parsed records whose fields differ
// from line to line. The output does not validate the text of such records, so the parser
// must check that it is UTF-8.
func variableFormat(input string) string {
	if input == format.Lines || input == format.Files {
		return format.JSONLines
	}
	return input
}
