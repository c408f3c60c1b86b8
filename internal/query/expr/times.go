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
	"now": {gives: always(types.Micros), call: func(*scope, []record.Value) record.Value { return record.NewTime(time.Now().UnixMicro()) }},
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
	"trunc_time":  {params: []param{timeParam, textParam}, gives: always(types.Micros), call: truncate},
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
	}}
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
		micros, size := args[0].Micros(), step.Microseconds()
		return record.NewTime(micros - (micros%size+size)%size)
	}
	start := time.Date(year, month, day, 0, 0, 0, 0, s.zone())
	if start.Hour() == 23 { // the clocks skipped this midnight
		_, start = start.ZoneBounds()
	}
	return record.NewTime(start.UnixMicro())
}
