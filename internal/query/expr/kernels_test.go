package expr

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/query/record"
)

func choose[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomExpression(random *rand.Rand, depth int) string {
	if depth == 0 {
		return choose(random, "a", "a", "b", "b", "c", "2", "-0.25", "10.555", "1e40", "9000000000000000000", `"x"`, `"2024-05-01"`, "nil")
	}
	form := choose(random, "(# + #)", "(# - #)", "(# * #)", "(# / #)", "(# % #)", "(# > #)", "(# <= #)", "(# == #)", "(# != #)", "(# ?? #)",
		"(# and #)", "(# or #)", "(not #)", "(# ? # : #)", "round(#)", "round(#, 2)", "float(#)", "upper(#)", "lower(#)", "trim(#)",
		"substr(#, 1, 3)", "len(#)", "hour(#)", `trunc_time(#, "10s")`, `trunc_time(#, "day")`, `format_time(#, "%F %T")`, `(# + "-" + #)`, `(# startsWith "1")`)
	for range strings.Count(form, "#") {
		form = strings.Replace(form, "#", randomExpression(random, random.IntN(depth)), 1)
	}
	return form
}

// randomValue returns a value of one of five families, or now and then of any.
func randomValue(random *rand.Rand, family int) record.Value {
	if random.IntN(8) == 0 {
		family = random.IntN(6)
	}
	number := choose(random, "0", "2", "-7", "10.555", "10.56", "-0.25", "-0", "1e3", "9223372036854775807", "0.000000000000000001",
		"12345678901234567890.5", fmt.Sprintf("%.3f", random.NormFloat64()*100))
	moment := choose(random, "2024-05-01T00:00:00Z", "2024-05-01T23:59:59.25Z", "2024-05-01T10:00:00.123456789Z", "2024-05-01T24:00:00Z",
		"2024-05-01T10:00:00.000Z", "2024-04-30T10:00:00+02:00", "2024-05-01")
	switch family {
	case 0:
		return record.NewCell(choose(random, number, number, number, "", "007", "NA", "1,5"), choose(random, 0, 0, 0, record.DecimalComma))
	case 1:
		return new(record.Arena).FromJSON(number)
	case 2:
		return record.NewFloat(choose(random, 2, 10.555, 2.675, -0.005, 1e308, random.NormFloat64()))
	case 3:
		return choose(random, record.NewCell(moment, 0), record.NewCell(moment, 0), record.Locale{}.Time(record.NewCell(moment, 0)), record.NewDate(19844))
	case 4:
		return choose(random, record.NewText, record.NewText, record.NewCell)(choose(random, "x", "", " Zürich az@[`{AZ ", "1", "true", "\xffa"), 0)
	}
	return choose(random, record.Value{}, record.NewAbsent(), record.NewBool(true), record.NewJSON("[1]"))
}

// A coded column has a dictionary.
type coded struct {
	*record.Computed
	codes      []uint32
	dictionary *record.Vector
}

func (c coded) Codes(a *record.Arena, rows []uint32) ([]uint32, *record.Vector) {
	return record.Pick(&a.Rows, c.codes, rows), c.dictionary
}

func TestKernelsAgreeWithTheRulesForOneValue(t *testing.T) {
	const rows = 60
	describe := func(v record.Value) string {
		if v.IsNull() {
			return "null"
		}
		return fmt.Sprintf("%d %q", v.Kind(), v.String())
	}
	for seed := range uint64(6000) {
		random := rand.New(rand.NewPCG(seed, 0))
		source := randomExpression(random, 1+random.IntN(3))
		e, err := Compile(source, record.Locale{Zone: choose(random, nil, time.FixedZone("", 3600))})
		if err != nil {
			continue
		}
		var a record.Arena
		typed := record.Block{Schema: record.NewSchema("a", "b", "c"), Rows: a.Sequence(rows + 1)[1:]}
		// A first row that is Bad keeps the vectors boxed, so that no kernel takes them.
		boxed := record.Block{Schema: typed.Schema, Rows: a.Sequence(rows + 1)}
		for c := range 3 {
			entries, family := make([]record.Value, rows/2), random.IntN(5)
			for i := range entries {
				entries[i] = randomValue(random, family)
			}
			column := coded{&record.Computed{Rows: boxed.Rows, Values: []record.Value{record.Badf("first")}}, []uint32{0}, a.Unbox(entries)}
			for range rows {
				code := random.IntN(len(entries))
				column.Values, column.codes = append(column.Values, entries[code]), append(column.codes, uint32(code))
			}
			boxed.Columns, typed.Columns = append(boxed.Columns, column.Computed), append(typed.Columns, column.Computed)
			if c == 2 {
				typed.Columns[c] = column
			}
		}
		got, _ := e.Eval(&a, &typed)
		want, _ := e.Eval(&a, &boxed)
		for i := range got {
			if describe(got[i]) != describe(want[i+1]) {
				t.Fatalf("seed %d: %s of %s is %s, want %s", seed, source, typed.NewJSONWriter(&a, typed.Rows).Append(nil, i), describe(got[i]), describe(want[i+1]))
			}
		}
	}
}
