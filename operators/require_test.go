package operators_test

import (
	"context"
	"fmt"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

func ExampleRequire() {
	p := flow.New(flow.Options{})
	positive := operators.Require(operators.FromSlice(p, []int{3, -1, 4}), func(n int) error {
		if n <= 0 {
			return fmt.Errorf("%d is not positive", n)
		}
		return nil
	})
	var good []int
	var bad []flow.Reject
	operators.ToSlice(positive, &good)
	operators.ToSlice(p.Rejects(), &bad)
	fmt.Println(p.Run(context.Background()), good, bad)
	// Output: <nil> [3 4] [-1 is not positive]
}
