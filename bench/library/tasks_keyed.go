package main

import (
	"math"
	"strings"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// totals are the count and the sum of some sales. The sum is in cents, because a sum of
// floats would depend on the order of its terms.
type totals struct{ N, Cents int64 }

func (t totals) plus(other totals) totals { return totals{t.N + other.N, t.Cents + other.Cents} }

func sale(price float64) totals { return totals{1, int64(math.Round(price * 100))} }

type byCategory struct {
	Category string
	Price    float64
}

func sumByCategory(j *job, decoder flow.Decoder[byCategory]) {
	type row struct {
		Category string  `csv:"category"`
		N        int64   `csv:"n"`
		Total    float64 `csv:"total"`
	}
	sums := operators.Aggregate(read(j, decoder), func(o byCategory) string { return o.Category },
		func(t totals, o byCategory) totals { return t.plus(sale(o.Price)) }, totals.plus)
	write(j, operators.Map(sums, func(s operators.Keyed[string, totals]) row {
		return row{s.Key, s.Value.N, float64(s.Value.Cents) / 100}
	}), codec.CSV[row]())
}

func sumByCustomer(j *job) {
	type order struct {
		Customer string
		Price    float64
	}
	type row struct {
		Customer string  `csv:"customer"`
		N        int64   `csv:"n"`
		Total    float64 `csv:"total"`
	}
	sums := operators.Aggregate(read(j, codec.CSV[order]()), func(o order) string { return o.Customer },
		func(t totals, o order) totals { return t.plus(sale(o.Price)) }, totals.plus)
	write(j, operators.Map(sums, func(s operators.Keyed[string, totals]) row {
		return row{s.Key, s.Value.N, float64(s.Value.Cents) / 100}
	}), codec.CSV[row]())
}

func statuses(j *job) {
	type order struct {
		Status   string
		Customer int64
	}
	type tally struct{ N, Last int64 }
	type row struct {
		Status string `csv:"status"`
		N      int64  `csv:"n"`
		Last   int64  `csv:"last"`
	}
	merge := func(a, b tally) tally { return tally{a.N + b.N, max(a.Last, b.Last)} }
	tallies := operators.Aggregate(read(j, codec.CSV[order]()), func(o order) string { return o.Status },
		func(t tally, o order) tally { return merge(t, tally{1, o.Customer}) }, merge)
	write(j, operators.Map(tallies, func(t operators.Keyed[string, tally]) row { return row{t.Key, t.Value.N, t.Value.Last} }), codec.CSV[row]())
}

func words(j *job) {
	type row struct {
		Word string `csv:"word"`
		N    int    `csv:"n"`
	}
	all := operators.FlatMap(read(j, codec.Lines()), func(line string) []string { return strings.Split(line, " ") })
	counts := operators.Aggregate(all, func(word string) string { return word }, func(n int, _ string) int { return n + 1 }, func(a, b int) int { return a + b })
	write(j, operators.Map(counts, func(c operators.Keyed[string, int]) row { return row{c.Key, c.Value} }), codec.CSV[row]())
}

func minutes(j *job) {
	type order struct {
		TS     time.Time
		Status string
	}
	type row struct {
		Start  time.Time `csv:"window_start"`
		Status string    `csv:"status"`
		N      int       `csv:"n"`
	}
	counts := operators.Window(read(j, codec.CSV[order]()), operators.Tumbling(time.Minute),
		func(o order) time.Time { return o.TS }, func(o order) string { return o.Status }, func(n int, _ order) int { return n + 1 })
	write(j, operators.Map(counts, func(c operators.Windowed[string, int]) row { return row{c.Start, c.Key, c.Value} }), codec.CSV[row]())
}

func distinct(j *job) {
	type order struct {
		Customer string `csv:"customer"`
	}
	write(j, operators.Distinct(read(j, codec.CSV[order]())), codec.CSV[order]())
}
