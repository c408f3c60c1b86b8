package expr

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/query/record"
)

// A layout is a format for times. One with % directives is kept in pieces, because Go's
// notation cannot escape the literal text between them, such as the 01 of %Y-%m-01.
type layout struct {
	written string
	pieces  []piece
}

// A piece is literal text followed by a layout in Go's notation.
type piece struct{ literal, format string }

// micros is the Go layout for %f. Go requires the leading point, which %f does not
// include.
const micros = ".000000"

var (
	directive  = regexp.MustCompile(`(?s)([^%]*)(%.?|$)`)
	directives = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%d": "02", "%e": "_2", "%j": "002", "%H": "15", "%I": "03", "%M": "04", "%S": "05",
		"%f": micros, "%p": "PM", "%b": "Jan", "%B": "January", "%a": "Mon", "%A": "Monday", "%z": "-0700", "%Z": "MST",
		"%F": time.DateOnly, "%T": time.TimeOnly, "": "",
	}
	errLayout = errors.New(`write the layout as in "%Y-%m-%d %H:%M:%S" or "2006-01-02 15:04:05"`)
)

func newLayout(written string) (layout, error) {
	if !strings.Contains(written, "%") {
		if strings.Contains(strings.ToLower(written), "yy") {
			return layout{}, errLayout
		}
		return layout{written, []piece{{format: written}}}, nil
	}
	l := layout{written: written}
	for _, match := range directive.FindAllStringSubmatch(written, -1) {
		format, known := directives[match[2]]
		if !known {
			return layout{}, errLayout
		}
		l.pieces = append(l.pieces, piece{match[1], format})
	}
	return l, nil
}

func (l layout) append(dst []byte, t time.Time) []byte {
	for _, p := range l.pieces {
		dst = append(dst, p.literal...)
		start := len(dst)
		dst = t.AppendFormat(dst, p.format)
		if p.format == micros {
			dst = append(dst[:start], dst[start+1:]...)
		}
	}
	return dst
}

// joined returns the whole layout in Go's notation, for parsing. It fails if Go would take
// some of the literal text for a part of the time.
func (l layout) joined() (string, error) {
	var texts []string
	for _, p := range l.pieces {
		if p.format == micros {
			p.format = micros[1:]
		}
		texts = append(texts, p.literal, p.format)
	}
	joined := strings.Join(texts, "")
	// Every part of this time differs from Go's reference time, so any misread literal shows.
	probe := time.Date(1987, time.November, 28, 9, 47, 38, 0, time.FixedZone("XYZ", 9*60*60))
	if probe.Format(joined) != string(l.append(nil, probe)) {
		return "", fmt.Errorf("the layout %q cannot be read for certain: cut its fixed numbers and names from the text", l.written)
	}
	return joined, nil
}

// withLayout makes a function whose second and third arguments are a layout and a zone.
func withLayout(f function, newCall func(layout) (timeCall, error)) function {
	f.prepare = func(f *function, arguments []node) error {
		var literals [2]string
		for i, argument := range arguments[1:] {
			if argument.constant == nil {
				return errors.New("the layout and zone must be text literals")
			}
			literals[i] = argument.constant.String()
		}
		l, err := newLayout(literals[0])
		if err != nil {
			return err
		}
		var zone *time.Location
		if literals[1] != "" {
			zone, err = time.LoadLocation(literals[1])
			if err != nil {
				return err
			}
		}
		call, err := newCall(l)
		f.call = func(s *scope, args []record.Value) record.Value { return call(s, args[0], cmp.Or(zone, s.zone())) }
		if unit := l.unit(); f.givesText && unit > 0 {
			f.kernel = func(s *scope, args []*record.Vector) *record.Vector {
				times := args[0]
				if times.Kind == record.Time && times.HasDates() {
					return nil // dates are shown as they are
				}
				shownIn := cmp.Or(zone, s.zone())
				times = s.TimeVector(s.Arena, times)
				texts := byUnit(s, times, unit, shownIn, func(v record.Value) record.Value { return call(s, v, shownIn) })
				return leaveMisfits(s, texts, times)
			}
		}
		return err
	}
	return f
}

// unit returns the longest time throughout which the layout shows the same, or 0 if it shows
// parts of a second.
func (l layout) unit() time.Duration {
	midnight := time.Unix(0, 0).UTC()
	for _, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if string(l.append(nil, midnight)) == string(l.append(nil, midnight.Add(unit-1))) {
			return unit
		}
	}
	return 0
}

type timeCall func(s *scope, v record.Value, zone *time.Location) record.Value

var formatTime = withLayout(function{params: []param{anyParam, textParam, textParam}, optional: 1, givesText: true},
	func(l layout) (timeCall, error) {
		traits := record.TraitsOf(l.written) // the parts of a time add none of those characters
		return func(s *scope, v record.Value, zone *time.Location) record.Value {
			if v.IsDate() { // it is the same day in the zone in which it is shown
				v = record.Locale{Zone: zone}.Time(v)
			}
			v = s.Time(v)
			if v.Kind() != record.Time {
				return v
			}
			return record.NewText(s.Keep(l.append(s.Buffer(), v.Time().In(zone))), traits)
		}, nil
	})

var parseTime = withLayout(function{params: []param{anyParam, textParam, textParam}, optional: 2, gives: timeType},
	func(l layout) (timeCall, error) {
		format, err := l.joined()
		return func(s *scope, v record.Value, zone *time.Location) record.Value {
			if format == "" || v.IsNull() {
				return record.Locale{Spelling: s.Spelling, Zone: zone}.Time(v)
			}
			text := s.Text(v)
			moment, err := time.ParseInLocation(format, text, zone)
			// The test excludes unknown zone names, which Go reads as UTC.
			if name, offset := moment.Zone(); err == nil && (offset != 0 || moment.Location() == zone || name == "UTC" || name == "GMT" || name == "") {
				if moment.Year() == 0 && strings.Contains(format, "2") && !strings.Contains(format, "06") { // it has a day and no year
					moment = record.InLatestYear(moment, s.block.Modified())
				}
				return record.NewTime(moment.UnixMicro())
			}
			if record.IsNullWord(text) {
				return record.Value{}
			}
			return record.Badf("%s is not a time in the layout %q", v.Quoted(), l.written)
		}, err
	})
