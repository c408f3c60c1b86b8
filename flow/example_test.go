package flow_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// A step works on a whole batch. This one runs on every worker at once.
func Example() {
	p := flow.New(flow.Options{})
	words := operators.FromSlice(p, []string{"exactly", "once"})
	loud := flow.Apply(words, func() flow.Step[string, string] {
		return func(_ context.Context, in, out *flow.Batch[string]) error {
			for _, word := range in.Items {
				out.Items = append(out.Items, strings.ToUpper(word))
			}
			out.Origins = in.Origins
			return nil
		}
	})
	fmt.Println(operators.Collect(context.Background(), loud))
	// Output: [EXACTLY ONCE] <nil>
}

func ExamplePipeline_Rejects() {
	p := flow.New(flow.Options{})
	numbers := operators.TryMap(operators.FromSlice(p, []string{"1", "two", "3"}), strconv.Atoi)
	operators.ToFunc(p.Rejects(), func(reject flow.Reject) error {
		fmt.Println("rejected:", reject)
		return nil
	})
	fmt.Println(operators.Collect(context.Background(), numbers))
	// Output:
	// rejected: strconv.Atoi: parsing "two": invalid syntax
	// [1 3] <nil>
}
