package steps

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

func TestALongArrayIsExplodedInSmallBlocks(t *testing.T) {
	kinds := []string{`%d`, `"a,]\"%d\\"`, `{"k":[%d,"}"]}`, `[%d,[]]`}
	var elements, want []string
	for i := range longArray / 8 {
		elements = append(elements, fmt.Sprintf(kinds[i%len(kinds)], i))
		want = append(want, `{"id":2,"t":`+elements[i]+"}")
	}
	content := `{"id":1,"t":[7]}` + "\n" + `{"id":2,"t":[ ` + strings.Join(elements, " , ") + " ]}\n" +
		`{"id":3,"t":[` + strings.Repeat(" ", longArray) + "]}\n" + `{"id":4,"t":[8]}` + "\n"
	want = slices.Concat([]string{`{"id":1,"t":7}`}, want, []string{`{"id":4,"t":8}`})
	next := 0
	inspect := stateless(nil, func() transform {
		return func(_ *workspace, block record.Block) (record.Block, error) {
			if len(block.Rows) > blockElements {
				t.Errorf("a block has %d rows", len(block.Rows))
			}
			for _, row := range block.Rows {
				if block.Origin(row).Line != 2 {
					continue
				}
				if got := record.TrailOf(block.Input, row).Elements; !slices.Equal(got, []int{next}) {
					return block, fmt.Errorf("element %d has the trail %v", next, got)
				}
				next++
			}
			return block, nil
		}
	})
	var o outcome
	if err := o.run(t, flow.Options{Workers: 1}, cut(map[string]string{"a.jsonl": content}, 4), must(Explode("t", locale)), inspect); err != nil {
		t.Fatal(err)
	}
	o.expect(t, strings.ReplaceAll(strings.Join(want, "\n"), `"`, "'"))
}
