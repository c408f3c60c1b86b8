package record

import (
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
)

func spelled(v Value) string {
	switch {
	case v.IsNull():
		return "null"
	case v.kind == Bad:
		return "bad: " + v.text
	}
	return v.String()
}

func check(t *testing.T, input string, got Value, want string) {
	t.Helper()
	if cause, bad := strings.CutPrefix(want, "bad: "); bad && got.kind == Bad && strings.Contains(got.text, cause) {
		return
	}
	if spelled(got) != want {
		t.Errorf("%q is %s, want %s", input, spelled(got), want)
	}
}

func TestNumbers(t *testing.T) {
	const not, twoWays = "bad: not a number", "bad: codec.Options.DecimalMark"
	for traits, cases := range map[Traits]map[string]string{
		0: {
			"007": "7", "-0.50": "-0.50", "+5": "5", ".5": "0.5", "5.": "5", " 5 ": "5", "−3": "-3", "1.234": "1.234",
			"1e3": "1000", "1.5E-2": "0.015", "1e30": "1e+30", "1e999": "bad: too large", "1e": not, "e5": not,
			"12,5": "12.5", "1.234,5": "1234.5", "1,234.5": "1234.5", "1,234,567": "1234567", "1.234.567": "1234567",
			"1 234,5": "1234.5", "1'234.50": "1234.50", "12,34,567.8": "1234567.8", "0,125": "0.125", "1234,567": "1234.567",
			"1,234": twoWays, "1,2,3": not, "1.2.3": not, "12 5": not, "--": not, ".": not, "0x10": not, "NaN": not, "$": not, "5%": not,
			"": "null", "NA": "null", "N/A": "null", "NULL": "null",
			"9223372036854775807": "9223372036854775807", "123456789012345678901234.5": "123456789012345678901234.5",
			strings.Repeat("9", 2000): "bad: digits",
		},
		DecimalPoint: {"1,234": "1234", "1.234": "1.234", "12,5": "12.5"},
		DecimalComma: {"1,234": "1.234", "1.234": "1234", "12.5": "12.5", "1 234": "1234"},
		DecimalMarks: {"1,234": twoWays, "1.234": twoWays, "1.5": "1.5", "1234": "1234"},
	} {
		for text, want := range cases {
			check(t, text, Locale{}.Number(NewCell(text, traits)), want)
		}
	}
	check(t, "1,234", Locale{Spelling: DecimalComma}.Number(NewCell("1,234", DecimalPoint)), "1.234")
}

func TestShortDecimalsAgreeWithTheLibrary(t *testing.T) {
	random, plain := rand.New(rand.NewPCG(8, 9)), regexp.MustCompile(`^(0|[1-9]\d*)(\.\d+)?$`)
	text := make([]byte, 1<<16)
	for i := range text {
		text[i] = "00123456789999..-/:e\xb1\xfa"[random.IntN(22)]
	}
	accepted := 0
	for from := range len(text) - 10 {
		short := unchecked.String(text[from : from+random.IntN(10)])
		digits, scale, ok := simd.ShortDecimal(short)
		if !ok {
			continue
		}
		if want, _ := new(big.Rat).SetString(short); !plain.MatchString(short) || NewDecimal(digits, int(scale)).Rat().Cmp(want) != 0 {
			t.Fatalf("%q is %d with %d places", short, digits, scale)
		}
		accepted++
	}
	if accepted < 5000 {
		t.Errorf("only %d were read", accepted)
	}
}

func TestTimes(t *testing.T) {
	const day, moment, not = "2024-01-31T00:00:00Z", "2024-01-31T14:30:05Z", "bad: not a time"
	for text, want := range map[string]string{
		"2024-01-31": day, "2024/1/31": day, "31.01.2024": day, "31/01/2024": day, "01/31/2024": day, "31-Jan-24": day, "20240131": day,
		"31 January 2024": day, "January 31st, 2024": day, "Wed, 31 Jan 2024": day, "2024-01-31 12:00 AM": day,
		moment: moment, "2024-01-31 14:30:05.0": moment, "2024-01-31T15:30:05+01:00": moment, "2024-01-31 09:30:05-05": moment,
		"[31/Jan/2024:07:30:05 -0700]": moment, "Wed Jan 31 14:30:05 UTC 2024": moment, "Wed Jan 31 15:30:05 +0100 2024": moment,
		"1/31/2024 2:30:05 PM": moment, "1706711405": moment, "1706711405000": moment, "20240131143005": moment, "20240131T143005Z": moment,
		"1706711405.25": "2024-01-31T14:30:05.25Z", "2024-01-31 14:30:05,123": "2024-01-31T14:30:05.123Z",
		"2024-01-31T14:30:05.123456789Z": "2024-01-31T14:30:05.123456789Z", "9999-12-31": "9999-12-31T00:00:00Z",
		"03.04.2024": "2024-04-03T00:00:00Z", "04/04/2024": "2024-04-04T00:00:00Z", "2024-02-29": "2024-02-29T00:00:00Z",
		"03/04/2024": "bad: codec.Options.DateOrder", "45322": "bad: from_excel", "1e25": "bad: out of the range",
		"2023-02-29": not, "2024-13-01": not, "13/13/2024": not, "2024-01-31 25:00": not, "2024-01-31 10:00 EST": not, "soon": not, "14:30": not,
		"": "null", "n/a": "null",
	} {
		check(t, text, Locale{}.Time(NewCell(text, 0)), want)
	}
	check(t, "day first", Locale{}.Time(NewCell("03/04/2024", DayFirst)), "2024-04-03T00:00:00Z")
	check(t, "option wins", Locale{Spelling: MonthFirst}.Time(NewCell("03/04/2024", DayFirst)), "2024-03-04T00:00:00Z")
	east := Locale{Zone: time.FixedZone("", 3600)}
	check(t, "zone", east.Time(NewCell("2024-01-31 15:30:05", 0)), moment)
	check(t, "own zone", east.Time(NewCell(moment, 0)), moment)
}

func TestTimesAgreeWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 20000 {
		want := time.UnixMicro(random.Int64N(250e15) - 30e15).In(time.FixedZone("", (random.IntN(49)-24)*1800))
		for _, layout := range []string{time.RFC3339Nano, "02/Jan/2006:15:04:05.000000 -0700"} {
			if got := (Locale{}).Time(NewCell(want.Format(layout), 0)); got.kind != Time || !got.Time().Equal(want) {
				t.Fatalf("%s is %s", want.Format(layout), spelled(got))
			}
		}
	}
}

func TestArithmeticIsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	number := func() Value {
		digits := []int64{random.Int64N(2000) - 1000, int64(random.Uint64()), math.MinInt64, math.MaxInt64, -1, random.Int64() >> random.IntN(63)}
		return NewDecimal(digits[random.IntN(len(digits))], random.IntN(3)*random.IntN(11))
	}
	for range 20000 {
		a, b := number(), number()
		expect := func(operation string, got Value, want *big.Rat) {
			reread, ok := new(big.Rat).SetString(got.String())
			if !ok || got.Rat().Cmp(want) != 0 || reread.Cmp(want) != 0 {
				t.Fatalf("%v %s %v = %v, want %v", a, operation, b, got, want.FloatString(40))
			}
		}
		expect("+", Add(a, b), new(big.Rat).Add(a.Rat(), b.Rat()))
		expect("-", Subtract(a, b), new(big.Rat).Sub(a.Rat(), b.Rat()))
		expect("*", Multiply(a, b), new(big.Rat).Mul(a.Rat(), b.Rat()))
		expect("reread, not", Locale{}.Number(NewCell(a.String(), 0)), a.Rat())
		rounded, _ := new(big.Rat).SetString(a.Rat().FloatString(1))
		expect("rounded, not", Round(a, 1), rounded)
		if CompareNumbers(a, b) != a.Rat().Cmp(b.Rat()) {
			t.Fatalf("%v and %v compare wrongly", a, b)
		}
		if b.Rat().Sign() != 0 {
			ratio := new(big.Rat).Quo(a.Rat(), b.Rat())
			times := new(big.Rat).SetInt(new(big.Int).Quo(ratio.Num(), ratio.Denom()))
			expect("%", Remainder(a, b), new(big.Rat).Sub(a.Rat(), times.Mul(times, b.Rat())))
			if want, _ := ratio.Float64(); math.Abs(Divide(a, b).Float()-want) > math.Abs(want)*1e-15 {
				t.Fatalf("%v / %v = %v, want %v", a, b, Divide(a, b), want)
			}
		}
	}
}
