package steps

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/operators"
)

func TestSplitBoundsBatchesAndKeepsOrder(t *testing.T) {
	const elements = 2000
	var numbers []string
	for i := range elements {
		numbers = append(numbers, fmt.Sprint(i))
	}
	line := `{"t":[` + strings.Join(numbers, ",") + "]}\n"
	pieces := cut(map[string]string{"a.jsonl": line + `{"t":1}` + "\n" + line + line}, 2)
	explode := must(Explode("x = t", locale))
	split := Step{Apply: func(in record.Stream, _ *flow.Stage) record.Stream { return Split(in) }}
	measure := stateless(nil, func() transform {
		return func(_ *workspace, block record.Block) (record.Block, error) {
			if size := len(block.Rows) * len(line); size > 2*pieceBytes {
				t.Errorf("a block has %d bytes", size)
			}
			return block, nil
		}
	})
	var o outcome
	if err := o.run(t, flow.Options{Workers: 3}, pieces, explode, split, measure, must(Select("x", locale))); err != nil {
		t.Fatal(err)
	}
	o.expect(t, "{'x':"+strings.Join(slices.Repeat(numbers, 3), "}\n{'x':")+"}", "a.jsonl:2")

	// A failure must not leave the lender waiting.
	full, p := errors.New("the disk is full"), flow.New(flow.Options{Workers: 3})
	operators.ToFunc(chain(oneByOne(pieces[1:]).read(p), []Step{explode, split}), func(record.Block) error { return full })
	if err := p.Run(t.Context()); !errors.Is(err, full) {
		t.Errorf("the run ended with %v", err)
	}
}
