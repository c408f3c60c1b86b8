package expr

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // so that zones do not depend on the machine

	"github.com/streamer/streamer/internal/record"
)

var timeFunctions = map[string]function{
	"date": parseTime, "time": parseTime,
	"now": {call: func(*scope, []record.Value) record.Value { return record.NewTime(time.Now().UnixMicro()) }},
	"duration": {params: []param{textParam}, call: func(_ *scope, args []record.Value) record.Value {
		duration, err := ParseDuration(args[0].Text())
		if err != nil {
			return record.Badf("%v", err)
		}
		return withoutZeros(record.NewDecimal(int64(duration), 9))
	}},
	"year": timePart(time.Time.Year), "day": timePart(time.Time.Day),
	"hour": timePart(time.Time.Hour), "minute": timePart(time.Time.Minute), "second": timePart(time.Time.Second),
	"month":     timePart(func(t time.Time) int { return int(t.Month()) }),
	"weekday":   timePart(func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }),
	"unix":      {params: []param{timeParam}, call: func(_ *scope, args []record.Value) record.Value { return seconds(args[0]) }},
	"from_unix": ofNumber(func(n record.Value) record.Value { return record.EpochTime(n, record.NewInt(1e6)) }),
	"from_excel": ofNumber(func(days record.Value) record.Value {
		const daysTo1970 = 25569
		whole := record.Round(record.Multiply(record.Subtract(days, record.NewInt(daysTo1970)), record.NewInt(86400)), 0)
		return record.EpochTime(whole, record.NewInt(1e6))
	}),
	"format_time": withLayout(function{params: []param{timeParam, textParam, textParam}, optional: 1, givesText: true},
		func(s *scope, v record.Value, layout string, zone *time.Location) record.Value {
			return record.NewText(s.Keep(v.Time().In(zone).AppendFormat(s.Buffer(), layout)), 0)
		}),
	"trunc_time": {params: []param{timeParam, textParam}, call: truncate},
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
	if err != nil || daysErr != nil || hours.Abs() > 100_000*time.Hour {
		return 0, fmt.Errorf("%.40q is not a duration such as 30s, 5m, 2h or 7d", text)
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
	return function{params: []param{timeParam}, call: func(s *scope, args []record.Value) record.Value {
		return record.NewInt(int64(part(args[0].Time().In(s.zone()))))
	}}
}

var parseTime = withLayout(function{params: []param{anyParam, textParam, textParam}, optional: 2},
	func(s *scope, v record.Value, layout string, zone *time.Location) record.Value {
		if layout == "" || v.IsNull() {
			return record.Locale{Spelling: s.Spelling, Zone: zone}.Time(v)
		}
		text := s.Text(v)
		moment, err := time.ParseInLocation(layout, text, zone)
		if name, offset := moment.Zone(); err == nil && (offset != 0 || moment.Location() == zone || name == "UTC" || name == "GMT" || name == "") {
			return record.NewTime(moment.UnixMicro()) // else Go took an unknown abbreviation for UTC
		}
		if record.IsNullWord(text) {
			return record.Value{}
		}
		return record.Badf("%s is not a time in the layout %q", v.Quoted(), layout)
	})

var strftime = strings.NewReplacer(
	"%Y", "2006", "%y", "06", "%m", "01", "%d", "02", "%e", "_2", "%j", "002", "%H", "15", "%I", "03", "%M", "04", "%S", "05",
	"%f", "000000", "%p", "PM", "%b", "Jan", "%B", "January", "%a", "Mon", "%A", "Monday", "%z", "-0700", "%Z", "MST",
	"%F", "2006-01-02", "%T", "15:04:05")

// withLayout makes a function whose second and third arguments are a layout and a zone.
func withLayout(f function, call func(s *scope, v record.Value, layout string, zone *time.Location) record.Value) function {
	f.prepare = func(f *function, arguments []node) (err error) {
		var literals [2]string
		for i, argument := range arguments[1:] {
			if argument.constant == nil {
				return errors.New("the layout and zone must be text literals")
			}
			literals[i] = argument.constant.String()
		}
		layout := strftime.Replace(literals[0])
		if strings.Contains(layout, "%") || strings.Contains(strings.ToLower(layout), "yy") {
			return errors.New(`write the layout as in "%Y-%m-%d %H:%M:%S" or "2006-01-02 15:04:05"`)
		}
		var zone *time.Location
		if literals[1] != "" {
			if zone, err = time.LoadLocation(literals[1]); err != nil {
				return err
			}
		}
		f.call = func(s *scope, args []record.Value) record.Value {
			if zone == nil {
				return call(s, args[0], layout, s.zone())
			}
			return call(s, args[0], layout, zone)
		}
		return nil
	}
	return f
}

func truncate(s *scope, args []record.Value) record.Value {
	moment := args[0].Time().In(s.zone())
	year, month, day := moment.Date()
	var hour, minute int
	switch args[1].Text() {
	case "year":
		month, day = 1, 1
	case "month":
		day = 1
	case "week":
		day -= (int(moment.Weekday()) + 6) % 7
	case "day":
	case "hour":
		hour = moment.Hour()
	case "minute":
		hour, minute = moment.Hour(), moment.Minute()
	default:
		step, err := ParseDuration(args[1].Text())
		if err != nil || step < time.Microsecond {
			return record.Badf("%s is not year, month, week, day, hour, minute or a duration", args[1].Quoted())
		}
		micros, size := args[0].Micros(), step.Microseconds()
		return record.NewTime(micros - (micros%size+size)%size)
	}
	return record.NewTime(time.Date(year, month, day, hour, minute, 0, 0, s.zone()).UnixMicro())
}
