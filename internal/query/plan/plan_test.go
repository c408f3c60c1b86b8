package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/state"
)

func declared(step steps.Step, err error) plan.Step {
	if err != nil {
		panic(err)
	}
	return step.Step
}

func where(source string) plan.Step { return declared(steps.Where(source, record.Locale{})) }

func TestOrder(t *testing.T) {
	for aggregation, want := range map[steps.Aggregation]plan.Order{
		{GroupBy: "k"}: plan.IgnoresOrder, {Agg: "last = max(x)"}: plan.IgnoresOrder, {Agg: "count(), 1 + last(x)"}: plan.RestoresOrder,
		{Agg: "count()", Time: "t", Windows: state.Windows{Size: time.Minute}}: plan.RestoresOrder,
	} {
		step := declared(steps.Aggregate(aggregation, record.Locale{}))
		if got := (plan.Plan{where("x > 1"), step}).Order(); got != want {
			t.Errorf("%+v: got %v, want %v", aggregation, got, want)
		}
		if (plan.Plan{declared(steps.Limit(1)), step}).Order() != plan.NeedsOrder {
			t.Errorf("%+v: a limit before it needs order", aggregation)
		}
	}
}

func TestComparisons(t *testing.T) {
	for source, want := range map[string]string{
		`a > 1 and 2 >= b`:                 "[{a > 1} {b <= 2} {z == x}]",
		`a in 1..3 and b != 2 and c == 1`:  "[{a >= 1} {a <= 3}]",
		`a < "2024-01-02" and len(b) == 1`: "[{a < 2024-01-02T00:00:00Z}]",
		`a > 1 or b > 1`:                   "[]",
		`not (a > 1)`:                      "[]",
		`a == nil`:                         "[]",
	} {
		if got := fmt.Sprint(plan.Plan{where(source), where(`z == "x"`), declared(steps.Limit(1)), where("y == 1")}.Comparisons()); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestAFolderIsSkippedOnlyByItsOwnFields(t *testing.T) {
	for source, wanted := range map[string]bool{`day == 1`: true, `day == 2`: false, `(coupon ?? "") == "x"`: true} {
		if (plan.Plan{where(source)}).Folders()([]flow.Field{{Name: "day", Value: "01"}}) != wanted {
			t.Errorf("%s: want %v", source, wanted)
		}
	}
}
