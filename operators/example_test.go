package operators_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

func Example() {
	p := flow.New(flow.Options{})
	lines := operators.FromSlice(p, []string{"to be or", "not to be"})
	words := operators.FlatMap(lines, strings.Fields)
	counts := operators.Aggregate(words,
		func(word string) string { return word },
		func(n int, _ string) int { return n + 1 },
		func(a, b int) int { return a + b })
	fmt.Println(operators.Collect(context.Background(), counts))
	// Output: [{to 2} {be 2} {or 1} {not 1}] <nil>
}

func ExampleMapConcurrent() {
	lookUp := func(_ context.Context, id int) (string, error) { return fmt.Sprint("customer ", id), nil }

	ids := operators.FromSlice(flow.New(flow.Options{}), []int{7, 8, 9})
	names := operators.MapConcurrent(ids, 16, lookUp)
	for name, err := range operators.ToSeq(context.Background(), operators.Take(names, 2)) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name)
	}
	// Output:
	// customer 7
	// customer 8
}

func ExampleProcess() {
	type login struct {
		User string
		OK   bool
	}
	logins := operators.FromSlice(flow.New(flow.Options{}), []login{
		{"a", false}, {"b", false}, {"b", true}, {"a", false}, {"b", false},
	})
	alerts := operators.Process(logins, func(l login) string { return l.User },
		func(failures *int, l login, emit func(string)) error {
			*failures++
			if l.OK {
				*failures = 0
			} else if *failures == 2 {
				emit(l.User + " failed twice in a row")
			}
			return nil
		}, operators.Named("failed logins"))
	fmt.Println(operators.Collect(context.Background(), alerts))
	// Output: [a failed twice in a row] <nil>
}

func ExampleWindow() {
	type sale struct {
		At    time.Time
		Shop  string
		Cents int
	}
	noon := time.Date(2024, 5, 7, 12, 0, 0, 0, time.UTC)
	sales := operators.FromSlice(flow.New(flow.Options{}), []sale{
		{noon, "north", 100}, {noon.Add(70 * time.Second), "north", 30}, {noon.Add(time.Second), "north", 20},
	})
	totals := operators.Window(sales, operators.Tumbling(time.Minute),
		func(s sale) time.Time { return s.At },
		func(s sale) string { return s.Shop },
		func(total int, s sale) int { return total + s.Cents })
	err := operators.ForEach(context.Background(), totals, func(w operators.Windowed[string, int]) error {
		_, err := fmt.Println(w.Start.Format(time.TimeOnly), w.Key, w.Value)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 12:00:00 north 120
	// 12:01:00 north 30
}
