package logs

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/query/record"
)

var (
	syslogFields = []string{"time", "host", "app", "pid", "message", "facility", "severity", "msgid", "data"}

	facilities = []string{
		"kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp", "audit", "alert", "clock",
		"local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
	}
	severities = []string{"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"}

	errNotSyslog      = errors.New("the line is not syslog: after any <priority> it must have a time such as Jan  2 15:04:05 or 2024-01-02T15:04:05Z")
	errStructuredData = errors.New(`the line's structured data is malformed: it must be - or like [id name="value"]`)
)

// A syslogLine has the parts of a line in either RFC.
type syslogLine struct {
	time, data                                         record.Value
	host, app, pid, message, facility, severity, msgid string
}

// parseSyslog reads RFC 5424, RFC 3164, and the latter as daemons write it to files: without
// a priority, and perhaps with a full time.
func parseSyslog(cells []record.Value, a *record.Arena, line string, clock Clock) (_ []record.Value, err error) {
	var s syslogLine
	line = s.cutPriority(line)
	if rest, versioned := strings.CutPrefix(line, "1 "); versioned {
		err = s.read5424(a, rest, clock)
	} else {
		err = s.read3164(line, clock)
	}
	if err != nil {
		return cells, err
	}
	return append(cells, s.time, cell(s.host), cell(s.app), cell(s.pid), record.NewCell(s.message, 0),
		cell(s.facility), cell(s.severity), cell(s.msgid), s.data), nil
}

func (s *syslogLine) cutPriority(line string) (rest string) {
	if length, framed, _ := strings.Cut(line, " "); isDigits(length) && strings.HasPrefix(framed, "<") {
		line = framed // as it is sent over TCP
	}
	digits, rest, closed := strings.Cut(line, ">")
	if !closed || !strings.HasPrefix(digits, "<") || !isDigits(digits[1:]) {
		return line
	}
	priority, err := strconv.Atoi(digits[1:])
	if err != nil || priority >= len(facilities)*len(severities) {
		return line
	}
	s.facility, s.severity = facilities[priority/len(severities)], severities[priority%len(severities)]
	return strings.TrimPrefix(rest, " ")
}

func (s *syslogLine) read5424(a *record.Arena, line string, clock Clock) (err error) {
	var moment string
	for _, field := range []*string{&moment, &s.host, &s.app, &s.pid, &s.msgid} {
		*field, line, _ = strings.Cut(line, " ")
	}
	if moment != "-" && !s.readFullTime(moment, clock) {
		return errNotSyslog
	}
	if rest, none := strings.CutPrefix(line, "-"); none {
		line = rest
	} else if s.data, line, err = readStructuredData(a, line); err != nil {
		return err
	}
	if line != "" && line[0] != ' ' {
		return errStructuredData
	}
	s.message = strings.TrimPrefix(strings.TrimPrefix(line, " "), "\ufeff")
	return nil
}

func (s *syslogLine) readFullTime(text string, clock Clock) bool {
	moment, ok := record.Locale{Zone: clock.Zone}.TryTime(record.NewCell(text, 0))
	s.time = moment
	return ok && startsWithDate(text) && moment.Kind() == record.Time
}

func (s *syslogLine) read3164(line string, clock Clock) error {
	var ok bool
	if startsWithDate(line) {
		var moment string
		moment, line, _ = strings.Cut(line, " ")
		ok = s.readFullTime(moment, clock)
	} else {
		s.time, line, ok = cutStamp(line, clock)
	}
	if !ok {
		return errNotSyslog
	}
	// A program that writes to the local socket leaves the host out.
	if host, rest, _ := strings.Cut(line, " "); !strings.HasSuffix(host, ":") || strings.HasSuffix(host, "::") {
		s.host, line = host, rest
	}
	s.message = line
	tag, message, _ := strings.Cut(line, " ")
	tag, colon := strings.CutSuffix(tag, ":")
	app, pid, bracket := strings.Cut(tag, "[")
	if pid, closed := strings.CutSuffix(pid, "]"); bracket && closed && app != "" {
		s.app, s.pid, s.message = app, pid, message
	} else if colon {
		s.app, s.message = tag, message
	}
	return nil
}

// cutStamp reads a time such as Jan  2 15:04:05. Some devices put a year before the clock.
func cutStamp(line string, clock Clock) (_ record.Value, rest string, ok bool) {
	month, line, _ := strings.Cut(line, " ")
	day, line, _ := strings.Cut(strings.TrimPrefix(line, " "), " ")
	year, line, _ := strings.Cut(line, " ")
	hours := year
	if isDigits(year) {
		hours, line, _ = strings.Cut(line, " ")
	} else {
		year = ""
	}
	// Year 0 is a leap year, and UTC has no gaps.
	t, err := time.Parse("2006 Jan 2 15:04:05", cmp.Or(year, "0000")+" "+month+" "+day+" "+strings.TrimSuffix(hours, ":"))
	if err != nil {
		return record.Value{}, "", false
	}
	t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), cmp.Or(clock.Zone, time.UTC))
	if year == "" {
		t = record.InLatestYear(t, clock.Modified)
	}
	return record.NewTime(t.UnixMicro()), line, true
}

// A parameter is a name of structured data with its values, of which there may be several.
type parameter struct {
	name   string
	values []string
}

// readStructuredData turns [id name="value"]… into the object {"id":{"name":"value"}}.
func readStructuredData(a *record.Arena, text string) (_ record.Value, rest string, err error) {
	if !strings.HasPrefix(text, "[") {
		return record.Value{}, "", errStructuredData
	}
	var object []byte
	for strings.HasPrefix(text, "[") {
		end := strings.IndexAny(text, " ]")
		if end < 2 {
			return record.Value{}, "", errStructuredData
		}
		object = append(appendString(append(object, ','), text[1:end]), ':')
		var parameters []parameter
		if parameters, text, err = readParameters(text[end:]); err != nil {
			return record.Value{}, "", err
		}
		object = appendParameters(object, parameters)
	}
	if !utf8.Valid(object) {
		return record.Value{}, "", record.ErrNotUTF8
	}
	object[0] = '{'
	return record.NewJSON(a.Keep(append(append(a.Buffer(), object...), '}'))), text, nil
}

// readParameters reads the rest of an element, with its closing bracket.
func readParameters(text string) (parameters []parameter, rest string, err error) {
	const most = 1000
	for range most {
		text = strings.TrimLeft(text, " ")
		if rest, closed := strings.CutPrefix(text, "]"); closed {
			return parameters, rest, nil
		}
		name, quoted, found := strings.Cut(text, `="`)
		if !found || strings.ContainsAny(name, " ]") {
			break
		}
		var value []byte
		for ; quoted != "" && quoted[0] != '"'; quoted = quoted[1:] {
			if len(quoted) > 1 && quoted[0] == '\\' && strings.IndexByte(`"\]`, quoted[1]) >= 0 {
				quoted = quoted[1:]
			}
			value = append(value, quoted[0])
		}
		text = strings.TrimPrefix(quoted, `"`)
		i := slices.IndexFunc(parameters, func(p parameter) bool { return p.name == name })
		if i < 0 {
			i, parameters = len(parameters), append(parameters, parameter{name: name})
		}
		parameters[i].values = append(parameters[i].values, string(value))
	}
	return nil, "", errStructuredData
}

func appendParameters(object []byte, parameters []parameter) []byte {
	object = append(object, '{')
	for i, p := range parameters {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(appendString(object, p.name), ':')
		if len(p.values) == 1 {
			object = appendString(object, p.values[0])
			continue
		}
		separator := byte('[')
		for _, value := range p.values {
			object, separator = appendString(append(object, separator), value), ','
		}
		object = append(object, ']')
	}
	return append(object, '}')
}

func appendString(object []byte, text string) []byte {
	return record.NewText(text, 0).AppendJSON(object)
}
