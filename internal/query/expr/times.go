package expr

import (
	"cmp"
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
	"year": timePart(24*time.Hour, time.Time.Year), "day": timePart(24*time.Hour, time.Time.Day),
	"hour": timePart(time.Hour, time.Time.Hour), "minute": timePart(time.Minute, time.Time.Minute), "second": timePart(time.Second, time.Time.Second),
	"month":     timePart(24*time.Hour, func(t time.Time) int { return int(t.Month()) }),
	"weekday":   timePart(24*time.Hour, func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }),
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

// timePart returns a function whose result is the same throughout a unit of the clock.
func timePart(unit time.Duration, part func(time.Time) int) function {
	of := func(s *scope, v record.Value) record.Value { return record.NewInt(int64(part(v.Time().In(s.zone())))) }
	return function{params: []param{timeParam}, gives: always(types.Int64), call: func(s *scope, args []record.Value) record.Value {
		return of(s, args[0])
	}, kernel: func(s *scope, args []*record.Vector) *record.Vector {
		return byUnit(s, args[0], unit, s.zone(), func(v record.Value) record.Value { return of(s, v) })
	}}
}

// byUnit applies a function to a Time vector. Its result must be the same throughout a day, hour,
// minute or second in a zone, so that neighbours, which often share that, can share the result.
func byUnit(s *scope, times *record.Vector, unit time.Duration, zone *time.Location, f func(record.Value) record.Value) *record.Vector {
	const year1980 = 315532800e6 // since then, all clocks have differed from UTC by whole minutes
	if times.Kind != record.Time {
		return nil
	}
	results, codes := s.Values.Take(times.Len)[:0], s.Rows.Take(times.Len)
	var start, step int64
	for i, micros := range times.Ints {
		if uint64(micros-start) >= uint64(step) {
			step = unit.Microseconds()
			if zone != time.UTC {
				step = min(step, 1e6+59e6*int64(record.Bit(micros >= year1980)))
			}
			start = floorTo(micros, step)
			results = append(results, f(record.NewTime(start)))
		}
		codes[i] = uint32(len(results) - 1)
	}
	return s.Unbox(results).Pick(s.Arena, codes)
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
			same := cmp.Or(map[string]time.Duration{"minute": time.Minute, "hour": time.Hour}[unit.Text()], 24*time.Hour)
			return byUnit(s, args[0], same, s.zone(), func(v record.Value) record.Value { return truncate(s, []record.Value{v, *unit}) })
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
