package expr

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func choose[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomExpression(random *rand.Rand, depth int) string {
	if depth == 0 {
		return choose(random, "a", "a", "b", "b", "c", "2", "-0.25", "10.555", "1e40", "9000000000000000000", `"x"`, `"2024-05-01"`, "nil")
	}
	form := choose(random, "(# + #)", "(# - #)", "(# * #)", "(# / #)", "(# % #)", "(# > #)", "(# <= #)", "(# == #)", "(# != #)", "(# ?? #)",
		"(# and #)", "(# or #)", "(not #)", "(# ? # : #)", "round(#)", "round(#, 2)", "float(#)", "upper(#)", "lower(#)", "trim(#)",
		"substr(#, 1, 3)", `replace(#, " ", "_")`, `(# ? 1 : "x")`, "(# < #)", "(# >= #)",
		"len(#)", "hour(#)", `trunc_time(#, "10s")`, `trunc_time(#, "day")`, `format_time(#, "%F %T")`, `(# + "-" + #)`, `(# startsWith "1")`,
		`split(#, "0")[0]`, `split(#, " ")[-1]`, `split(#, "-")[1]`,
		"floor(#)", "ceil(#)", "int(#)", "abs(#)", "(-#)", "number(#)", "sqrt(#)", "(# in [2, 10.555, 1e40])", `(# in ["x", "1", ""])`)
	for range strings.Count(form, "#") {
		form = strings.Replace(form, "#", randomExpression(random, random.IntN(depth)), 1)
	}
	return form
}

// randomValue returns a value of one of five families, or now and then of any. The families after
// those have no exceptions, as the fastest kernels need.
func randomValue(random *rand.Rand, family int) record.Value {
	switch family {
	case 5, 6:
		return record.NewDecimal(choose[int64](random, 0, 2, -25, 1055, 1056, 1<<31-1, -1<<31), 2*(family-5))
	case 8:
		return record.NewWallClock(1714607990e6 + random.Int64N(20e6))
	case 7:
		return record.NewCell(choose(random, "x", "", "1", "az @[`{ AZ", "a text of more than 16 bytes"), 0)
	}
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
		return choose(random, record.NewCell(moment, 0), record.NewCell(moment, 0), record.Locale{}.Time(record.NewCell(moment, 0)), record.NewDate(19844),
			record.NewWallClock(1714607999e6))
	case 4:
		return choose(random, record.NewText, record.NewText, record.NewCell)(choose(random, "x", "", " Zürich az@[`{AZ ", "1", "true", "\xffa"), 0)
	}
	return choose(random, record.Value{}, record.NewAbsent(), record.NewBool(true), record.NewJSON("[1]"))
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
			entries, family := make([]record.Value, rows/2), random.IntN(9)
			for i := range entries {
				entries[i] = randomValue(random, family)
			}
			column := &record.Computed{Rows: boxed.Rows, Values: []record.Value{record.Badf("first")}}
			coded := &record.Coded{Rows: boxed.Rows, Indexes: []uint32{0}, Dictionary: a.Unbox(entries)}
			if seed%2 == 0 {
				coded.Dictionary.Share()
			}
			for range rows {
				code := random.IntN(len(entries))
				column.Values, coded.Indexes = append(column.Values, entries[code]), append(coded.Indexes, uint32(code))
			}
			boxed.Columns, typed.Columns = append(boxed.Columns, column), append(typed.Columns, column)
			if c == 2 {
				typed.Columns[c] = coded
			}
		}
		got, _ := e.Eval(&a, &typed)
		if column, _ := e.Lazy(&a, &typed); column != nil {
			got = column.Gather(&a, typed.Rows)
		}
		want, _ := e.Eval(&a, &boxed)
		for i := range got {
			if describe(got[i]) != describe(want[i+1]) {
				t.Fatalf("seed %d: %s of %s is %s, want %s", seed, source, typed.NewJSONWriter(&a, typed.Rows).Append(nil, i), describe(got[i]), describe(want[i+1]))
			}
		}
	}
}

func TestNeighboursShareOnlyThePartsOfATimeThatAreTheSame(t *testing.T) {
	for _, name := range []string{"UTC", "Asia/Kathmandu", "America/St_Johns", "Africa/Monrovia"} {
		zone, err := time.LoadLocation(name)
		expect.NoError(t, err)
		var times []record.Value
		for _, start := range []string{"1971-12-31T20:00:00Z", "2006-10-28T20:00:00Z"} { // Newfoundland changed its clocks at 00:01
			first, _ := time.Parse(time.RFC3339, start)
			for i := range 3000 {
				times = append(times, record.NewTime(first.Add(time.Duration(i)*13*time.Second).UnixMicro()))
			}
		}
		for source, layout := range map[string]string{
			"year(a)": "2006", "day(a)": "2", "minute(a)": "4", `format_time(a, "%F %p")`: "2006-01-02 PM", `format_time(a, "%d %z")`: "02 -0700",
			`format_time(trunc_time(a, "day"), "%F")`: "2006-01-02",
		} {
			e, err := Compile(source, record.Locale{Zone: zone})
			expect.NoError(t, err)
			var a record.Arena
			block := record.Block{Schema: record.NewSchema("a"), Rows: a.Sequence(len(times))}
			block.Columns = []record.Column{&record.Computed{Rows: block.Rows, Values: times}}
			got, _ := e.Eval(&a, &block)
			for i, moment := range times {
				if want := moment.Time().In(zone).Format(layout); got[i].String() != want {
					t.Fatalf("%s of %s in %s is %s, want %s", source, moment, name, got[i], want)
				}
			}
		}
	}
}
