package expr

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var timeFunctions = map[string]function{
	"date": parseTime, "time": parseTime,
	"now": {gives: always(types.Micros), eval: func(s *scope, rows []uint32) *record.Vector {
		return s.Repeat(record.NewTime(time.Now().UnixMicro()), len(rows))
	}},
	"duration": {params: []param{textParam}, gives: always(types.Number), call: func(_ *scope, args []record.Value) record.Value {
		duration, err := ParseDuration(args[0].Text())
		if err != nil {
			return record.Badf("%v", err)
		}
		return record.WithoutZeros(record.NewDecimal(int64(duration), 9))
	}},
	"year": timePart(time.Time.Year), "day": timePart(time.Time.Day),
	"hour": timePart(time.Time.Hour), "minute": timePart(time.Time.Minute), "second": timePart(time.Time.Second),
	"month":     timePart(func(t time.Time) int { return int(t.Month()) }),
	"weekday":   timePart(func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }),
	"unix":      {params: []param{timeParam}, gives: always(types.Number), call: func(_ *scope, args []record.Value) record.Value { return seconds(args[0]) }},
	"from_unix": ofNumber(func(n record.Value) record.Value { return record.EpochTime(n, record.NewInt(1e6)) }).giving(always(types.Micros)),
	"from_excel": ofNumber(func(days record.Value) record.Value {
		const daysTo1970 = 25569
		whole := record.Round(record.Multiply(record.Subtract(days, record.NewInt(daysTo1970)), record.NewInt(86400)), 0)
		return record.EpochTime(whole, record.NewInt(1e6))
	}).giving(always(types.Micros)),
	"format_time": formatTime,
	"trunc_time":  {params: []param{timeParam, textParam}, gives: always(types.Micros), call: truncate, prepare: prepareTruncate},
}

// ParseDuration is time.ParseDuration with days, as in 7d or 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	hours, daysErr := time.ParseDuration(days + "h")
	duration, err := time.ParseDuration(rest)
	if err != nil || daysErr != nil || hasDays && (strings.ContainsAny(rest, "+-") || hours.Abs() > (math.MaxInt64-duration)/24) {
		return 0, fmt.Errorf("%.40q is not a duration such as 30s, 5m, 2h or 7d", text)
	}
	if hasDays && strings.HasPrefix(days, "-") {
		duration = -duration
	}
	return 24*hours + duration, nil
}

func (s *scope) zone() *time.Location {
	if s.Zone == nil {
		return time.UTC
	}
	return s.Zone
}

func timePart(part func(time.Time) int) function {
	return function{params: []param{timeParam}, gives: always(types.Int64), call: func(s *scope, args []record.Value) record.Value {
		return record.NewInt(int64(part(args[0].Time().In(s.zone()))))
	}, kernel: func(s *scope, args []*record.Vector) *record.Vector {
		return bySecond(s, args[0], record.Decimal, func(v record.Value) record.Value { return record.NewInt(int64(part(v.Time().In(s.zone())))) })
	}}
}

// bySecond applies a function to a Time vector. Its result must depend only on the whole second, so
// that neighbours, which often share that, can share the result.
func bySecond(s *scope, times *record.Vector, kind record.Kind, f func(record.Value) record.Value) *record.Vector {
	results, previous := s.NewVector(kind, times.Len), int64(1)
	var result record.Value
	for i, micros := range times.Ints {
		if second := floorTo(micros, 1e6); second != previous {
			previous, result = second, f(record.NewTime(second))
		}
		results.Put(i, result)
	}
	return results
}

func floorTo(micros, step int64) int64 {
	rest := micros % step
	return micros - rest - step&(rest>>63)
}

// prepareTruncate gives trunc_time a kernel if its unit is constant.
func prepareTruncate(f *function, arguments []node) error {
	unit := arguments[1].constant
	if unit == nil || !unit.IsText() {
		return nil
	}
	step, err := ParseDuration(unit.Text())
	f.kernel = func(s *scope, args []*record.Vector) *record.Vector {
		if err != nil || step < time.Microsecond {
			return bySecond(s, args[0], record.Time, func(v record.Value) record.Value { return truncate(s, []record.Value{v, *unit}) })
		}
		starts := s.NewVector(record.Time, args[0].Len)
		clear(starts.Traits)
		for i, micros := range args[0].Ints {
			starts.Ints[i] = floorTo(micros, step.Microseconds())
		}
		return starts
	}
	return nil
}

func truncate(s *scope, args []record.Value) record.Value {
	moment := args[0].Time().In(s.zone())
	year, month, day := moment.Date()
	// An hour occurs twice when the clocks go back, so subtract from the time
	// rather than rebuilding it with time.Date.
	intoMinute := time.Duration(moment.Second())*time.Second + time.Duration(moment.Nanosecond())
	switch args[1].Text() {
	case "year":
		month, day = 1, 1
	case "month":
		day = 1
	case "week":
		day -= (int(moment.Weekday()) + 6) % 7
	case "day":
	case "hour":
		return record.NewTime(moment.Add(-intoMinute - time.Duration(moment.Minute())*time.Minute).UnixMicro())
	case "minute":
		return record.NewTime(moment.Add(-intoMinute).UnixMicro())
	default:
		step, err := ParseDuration(args[1].Text())
		if err != nil || step < time.Microsecond {
			return record.Badf("%s is not year, month, week, day, hour, minute or a duration", args[1].Quoted())
		}
		return record.NewTime(floorTo(args[0].Micros(), step.Microseconds()))
	}
	start := time.Date(year, month, day, 0, 0, 0, 0, s.zone())
	if start.Hour() == 23 { // the clocks skipped this midnight
		_, start = start.ZoneBounds()
	}
	return record.NewTime(start.UnixMicro())
}
