package steps

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// This file is a simple, slow reference implementation of the steps.

// A row maps each field to its JSON.
type row map[string]string

// A relation is rows, and the number of rows that earlier steps rejected.
type relation struct {
	fields   []string
	rows     []row
	rejected int
}

func (r *relation) texts() (texts []string) {
	for _, row := range r.rows {
		var members []string
		for _, field := range r.fields {
			members = append(members, fmt.Sprintf("%q:%s", field, row[field]))
		}
		texts = append(texts, "{"+strings.Join(members, ",")+"}")
	}
	return texts
}

func (r row) text(field string) string {
	if r[field] == "null" {
		return ""
	}
	return strings.Trim(r[field], `"`)
}

func (r row) key(fields []string) (key string) {
	for _, field := range fields {
		key += r.text(field) + "|"
	}
	return key
}

func number(text string) (*big.Rat, bool) { return new(big.Rat).SetString(text) }

// compareTexts puts numbers before other text.
func compareTexts(a, b string) int {
	x, aIsNumber := number(a)
	y, bIsNumber := number(b)
	if aIsNumber && bIsNumber {
		return x.Cmp(y)
	}
	return cmp.Or(cmp.Compare(bit(bIsNumber), bit(aIsNumber)), strings.Compare(a, b))
}

// A model is a step and its reference implementation.
type model struct {
	name  string
	step  Step
	apply func(*relation)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func whereModel() model {
	return model{"where", must(Where("q > 2", locale)), func(r *relation) {
		r.rows = slices.DeleteFunc(r.rows, func(row row) bool { return must(strconv.Atoi(row.text("q"))) <= 2 })
	}}
}

func explodeModel() model {
	return model{"explode", must(Explode(`tags = split(tags, "/")`, locale)), func(r *relation) {
		var rows []row
		for _, parent := range r.rows {
			for tag := range strings.SplitSeq(parent.text("tags"), "/") {
				rows = append(rows, maps.Clone(parent))
				rows[len(rows)-1]["tags"] = strconv.Quote(tag)
			}
		}
		r.rows = rows
	}}
}

func lookupModel() model {
	return model{"lookup", must(Lookup(tableOf("t.csv", "q,name\n1,one\n3,three\n4,four\n"), "q", locale)), func(r *relation) {
		r.fields = append(r.fields, "name")
		for _, row := range r.rows {
			row["name"] = cmp.Or(map[string]string{"1": `"one"`, "3": `"three"`, "4": `"four"`}[row.text("q")], "null")
		}
	}}
}

func distinctModel(fields ...string) model {
	return model{fmt.Sprint("distinct", fields), must(Distinct(strings.Join(fields, ","), 0, locale)), func(r *relation) {
		seen := map[string]int{}
		r.rows = slices.DeleteFunc(r.rows, func(row row) bool { seen[row.key(fields)]++; return seen[row.key(fields)] > 1 })
	}}
}

func limitModel(n int) model {
	return model{fmt.Sprint("limit", n), must(Limit(n)), func(r *relation) { r.rows = r.rows[:min(n, len(r.rows))] }}
}

func sortModel(limit int, keys ...string) model {
	return model{fmt.Sprint("sort", keys, limit), must(Sort(strings.Join(keys, ","), limit, locale)), func(r *relation) {
		slices.SortStableFunc(r.rows, func(a, b row) (sign int) {
			for _, key := range keys {
				field, descending := strings.CutPrefix(key, "-")
				x, y := a.text(field), b.text(field)
				sign = cmp.Or(sign, cmp.Compare(bit(x == ""), bit(y == "")), compareTexts(x, y)*(1-2*int(bit(descending))))
			}
			return sign
		})
		r.rows = r.rows[:min(cmp.Or(limit, len(r.rows)), len(r.rows))]
	}}
}

const everyFunction = "n = count(), c = count(x), s = sum(x), m = avg(q), f = sum((q + 0.5) / 7), lo = min(x), hi = max(b), " +
	"head = first(x), tail = last(b), d = count_distinct(b), " +
	"big = count_if(q > 3), best = max_by(b, q), worst = min_by(q, x), v = variance(x), fv = variance((q + 0.5) / 7), " +
	"all = collect(b), p = percentile(q, 0.25)"

func aggregateModel(size, slide int, keys ...string) model {
	aggregation := Aggregation{GroupBy: strings.Join(keys, ","), Agg: everyFunction}
	if size > 0 {
		// Late enough that no barrier closes a window early.
		aggregation.Time = "t"
		aggregation.Windows = state.Windows{Size: time.Duration(size) * time.Second, Slide: time.Duration(slide) * time.Second}
		aggregation.Timing.Lateness = time.Hour
		keys = append([]string{"window_start", "window_end"}, keys...)
	}
	return model{fmt.Sprint("aggregate", keys, size, slide), must(Aggregate(aggregation, locale)), func(r *relation) {
		var order []string
		groups := map[string][]row{}
		for _, record := range r.rows {
			if record.text("x") == "bad" {
				r.rejected++
				continue
			}
			for _, row := range inWindows(record, size, slide) {
				if groups[row.key(keys)] == nil {
					order = append(order, row.key(keys))
				}
				groups[row.key(keys)] = append(groups[row.key(keys)], row)
			}
		}
		if len(keys) == 0 {
			order = []string{""}
		}
		r.fields, r.rows = append(slices.Clone(keys), "n", "c", "s", "m", "f", "lo", "hi", "head", "tail", "d", "big", "best", "worst", "v", "fv", "all", "p"), nil
		for _, key := range order {
			r.rows = append(r.rows, reduce(groups[key], keys))
		}
		slices.SortStableFunc(r.rows, func(a, b row) int { return strings.Compare(a["window_start"], b["window_start"]) })
	}}
}

func inWindows(record row, size, slide int) (rows []row) {
	if size == 0 {
		return []row{record}
	}
	t := int(must(time.Parse(time.RFC3339, record.text("t"))).Unix())
	spell := func(t int) string { return strconv.Quote(time.Unix(int64(t), 0).UTC().Format(time.RFC3339)) }
	for start := t - t%slide; start+size > t; start -= slide {
		row := maps.Clone(record)
		row["window_start"], row["window_end"] = spell(start), spell(start+size)
		rows = append(rows, row)
	}
	return rows
}

func reduce(group []row, keys []string) row {
	result := row{"s": "null", "m": "null", "f": "null", "lo": "null", "hi": "null", "head": "null", "tail": "null"}
	for _, key := range keys {
		result[key] = group[0][key]
	}
	var xs, bs []string
	var sum, floats big.Rat
	scale, qs := 0, 0
	for _, row := range group {
		q := must(strconv.Atoi(row.text("q")))
		qs += q
		floats.Add(&floats, new(big.Rat).SetFloat64((float64(q)+0.5)/7))
		if x, ok := number(row.text("x")); ok {
			_, fraction, _ := strings.Cut(row.text("x"), ".")
			sum.Add(&sum, x)
			xs, scale = append(xs, row.text("x")), max(scale, len(fraction))
		}
		if b := row.text("b"); b != "" {
			bs = append(bs, b)
		}
	}
	spell := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	if f, _ := floats.Float64(); len(group) > 0 {
		result["m"], result["f"] = spell(float64(qs)/float64(len(group))), spell(f)
	}
	if len(xs) > 0 {
		result["s"], result["head"] = sum.FloatString(scale), strconv.Quote(xs[0])
		result["lo"] = slices.MinFunc(xs, func(a, b string) int { return cmp.Or(compareTexts(a, b), strings.Compare(a, b)) })
	}
	if len(bs) > 0 {
		result["hi"], result["tail"] = strconv.Quote(slices.Max(bs)), strconv.Quote(bs[len(bs)-1])
	}
	slices.Sort(bs)
	result["n"], result["c"], result["d"] = strconv.Itoa(len(group)), strconv.Itoa(len(xs)), strconv.Itoa(len(slices.Compact(bs)))
	maps.Copy(result, reduceFurther(group))
	return result
}

func reduceFurther(group []row) row {
	result := row{"best": "null", "worst": "null", "p": "null"}
	var xs, floats []*big.Rat
	var qs []int
	var bs []string
	var withX []row
	large := 0
	for _, row := range group {
		q := must(strconv.Atoi(row.text("q")))
		qs, large, floats = append(qs, q), large+int(bit(q > 3)), append(floats, new(big.Rat).SetFloat64((float64(q)+0.5)/7))
		if x, ok := number(row.text("x")); ok {
			xs, withX = append(xs, x), append(withX, row)
		}
		if row.text("b") != "" {
			bs = append(bs, row["b"])
		}
	}
	by := func(field string) func(a, b row) int {
		return func(a, b row) int { return compareTexts(a.text(field), b.text(field)) }
	}
	if len(group) > 0 {
		slices.Sort(qs)
		at := len(qs) - 1
		result["best"] = slices.MaxFunc(group, by("q"))["b"]
		result["p"] = fmt.Sprint(float64(qs[at/4]*(4-at%4)+qs[min(at/4+1, at)]*(at%4)) / 4)
	}
	if len(withX) > 0 {
		result["worst"] = slices.MinFunc(withX, by("x"))["q"]
	}
	result["big"], result["all"] = strconv.Itoa(large), "["+strings.Join(bs, ",")+"]"
	result["v"], result["fv"] = sampleVariance(xs), sampleVariance(floats)
	return result
}

func sampleVariance(numbers []*big.Rat) string {
	if len(numbers) < 2 {
		return "null"
	}
	var mean, squares big.Rat
	for _, x := range numbers {
		mean.Add(&mean, x)
	}
	mean.Mul(&mean, big.NewRat(1, int64(len(numbers))))
	for _, x := range numbers {
		distance := new(big.Rat).Sub(x, &mean)
		squares.Add(&squares, distance.Mul(distance, distance))
	}
	variance, _ := squares.Mul(&squares, big.NewRat(1, int64(len(numbers)-1))).Float64()
	return record.NewFloat(variance).String()
}
