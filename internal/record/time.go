package record

import (
	"strings"
	"time"
)

// Time returns v as a time, a null, or Bad.
func (l Locale) Time(v Value) Value {
	switch {
	case v.kind == Time || v.kind == Bad || v.IsNull():
		return v
	case v.IsNumber():
		return l.epochTime(v)
	case v.IsText():
		if moment, ok := l.TryTime(v); ok {
			return moment
		}
		if IsNullWord(v.text) {
			return Value{}
		}
		if number, ok := l.TryNumber(v); ok && number.kind != Bad {
			return l.epochTime(number)
		}
	}
	return Badf("%s is not a time: give its layout with date(text, layout)", v.Quoted())
}

// TryTime reports whether a Cell or Text is spelled like a date, with or without
// a time of day. The time is Bad if it can be read in two ways.
func (l Locale) TryTime(v Value) (Value, bool) {
	var parts timeParts
	if !parts.read(v.text) {
		return Value{}, false
	}
	order := parts.possibleOrders()
	if order == dateOrders && parts.numbers[0].value != parts.numbers[1].value {
		if order = l.choose(v, dateOrders); order == 0 || order == dateOrders {
			return Badf("%s can be read day first or month first: choose with --date-order dmy or --date-order mdy", v.Quoted()), true
		}
	} else if parts.dotted && l.Spelling&MonthFirst != 0 && parts.numbers[0].value <= 12 {
		order = MonthFirst
	}
	year, month, day := parts.date(order)
	moment, ok := l.compose(year, month, day, &parts)
	if ok && parts.isRFC3339(v.text) {
		moment.text = v.text
	}
	return moment, ok
}

// PossibleOrders returns the orders of day and month in which text can be read,
// or none if the question does not arise.
func PossibleOrders(text string) Traits {
	var parts timeParts
	if !parts.read(text) || parts.dotted {
		return 0
	}
	return parts.possibleOrders()
}

func (l Locale) compose(year, month, day int, clock *timeParts) (Value, bool) {
	if month < 1 || month > 12 || day < 1 || day > 28 && day > time.Date(year, time.Month(month)+1, 0, 0, 0, 0, 0, time.UTC).Day() ||
		clock.hour > 23 || clock.minute > 59 || clock.second > 60 {
		return Value{}, false
	}
	seconds := daysSince1970(year, month, day)*86400 + int64(clock.hour*3600+clock.minute*60+clock.second-clock.offset)
	if l.Zone != nil && !clock.zoned {
		seconds = time.Date(year, time.Month(month), day, clock.hour, clock.minute, clock.second, 0, l.Zone).Unix()
	}
	return NewTime(seconds*1e6 + int64(clock.micros)), true
}

// daysSince1970 is several times faster than time.Date. It counts years from
// March, which puts leap days last, and from 400 years before year 0.
func daysSince1970(year, month, day int) int64 {
	months := uint32((year+400)*12 + month - 3)
	years := months / 12
	return int64(years*365+years/4-years/100+years/400+(153*(months%12)+2)/5) + int64(day) - 865566
}

// epochTime tells the unit by the size, which is right for 1973 to 5138.
func (l Locale) epochTime(number Value) Value {
	size := max(number.Float(), -number.Float())
	if n, whole := number.Int(); whole {
		date, clock := n, int64(0)
		if n >= 1e13 {
			date, clock = n/1e6, n%1e6
		}
		parts := timeParts{hour: int(clock / 1e4), minute: int(clock / 100 % 100), second: int(clock % 100)}
		if 1900_00_00 < date && date < 2200_00_00 {
			if moment, ok := l.compose(int(date/1e4), int(date/100%100), int(date%100), &parts); ok {
				return moment
			}
		}
	}
	if 25569 < number.Float() && size < 73051 {
		return Badf("%s can be a spreadsheet's day number or seconds since 1970: choose with from_excel() or from_unix()", number.Quoted())
	}
	switch {
	case size < 1e11:
		return EpochTime(number, NewInt(1e6))
	case size < 1e14:
		return EpochTime(number, NewInt(1e3))
	case size < 1e17:
		return EpochTime(number, NewInt(1))
	}
	return EpochTime(number, NewDecimal(1, 3))
}

// EpochTime returns the time that is count units, of so many microseconds each, after 1970.
func EpochTime(count, microsEach Value) Value {
	const year0, year10000 = -62167219200e6, 253402300800e6
	if product := Multiply(count, microsEach); product.kind != Bad {
		if micros, ok := Round(product, 0).Int(); ok && year0 <= micros && micros < year10000 {
			return NewTime(micros)
		}
	}
	return Badf("%s is out of the range of times", count.Quoted())
}

// timeParts are the pieces of a written time, in whatever order they came.
type timeParts struct {
	numbers                      [3]numeral // of the date
	count                        int
	month                        int // if named
	dotted                       bool
	hour, minute, second, micros int
	clocked, zoned               bool
	offset                       int // seconds east of UTC
}

type numeral struct{ value, digits int }

func readNumeral(text string) (n numeral, rest string) {
	for ; n.digits < len(text) && n.digits < 9 && text[n.digits]-'0' <= 9; n.digits++ {
		n.value = n.value*10 + int(text[n.digits]-'0')
	}
	return n, text[n.digits:]
}

// readISO takes a start such as 2024-01-31T14:30:05 in one step, since most times have it.
func (t *timeParts) readISO(text string) (rest string) {
	if len(text) < 19 || text[4] != '-' || text[7] != '-' || text[10] != 'T' && text[10] != ' ' || text[13] != ':' || text[16] != ':' ||
		len(text) > 19 && text[19]-'0' <= 9 {
		return text
	}
	var highest byte
	pair := func(at int) int {
		tens, ones := text[at]-'0', text[at+1]-'0'
		highest = max(highest, tens, ones)
		return int(tens)*10 + int(ones)
	}
	year, month, day, hour, minute, second := pair(0)*100+pair(2), pair(5), pair(8), pair(11), pair(14), pair(17)
	if highest > 9 {
		return text
	}
	t.numbers, t.count = [...]numeral{{year, 4}, {month, 2}, {day, 2}}, 3
	t.hour, t.minute, t.second, t.clocked = hour, minute, second, true
	return t.readFraction(text[19:])
}

func (t *timeParts) read(text string) bool {
	if text = t.readISO(text); text == "Z" {
		t.zoned, text = true, ""
	}
	for ok := true; text != ""; {
		switch c := text[0]; {
		case c-'0' <= 9:
			text, ok = t.readNumber(text)
		case c|0x20-'a' < 26:
			end := 1
			for end < len(text) && text[end]|0x20-'a' < 26 {
				end++
			}
			text, ok = text[end:], t.readWord(text[:end])
		case (c == '+' || c == '-') && t.clocked && (t.count >= 2 || t.month != 0):
			text, ok = t.readOffset(text)
		case c == ' ' || c == '-' || c == '/' || c == '.' || c == ',' || c == ':' || c == '[' || c == ']':
			text = text[1:]
		default:
			text, ok = strings.CutPrefix(text, "\u202f") // before AM and PM, in newer locales
		}
		if !ok {
			return false
		}
	}
	if t.month != 0 {
		return t.count == 2 && (t.numbers[0].digits == 4 || t.numbers[1].digits%2 == 0)
	}
	return t.count == 3 && (t.numbers[0].digits == 4 || t.numbers[0].digits <= 2 && t.numbers[2].digits%2 == 0)
}

func (t *timeParts) readNumber(text string) (string, bool) {
	n, text := readNumeral(text)
	if n.digits <= 2 && !t.clocked && strings.HasPrefix(text, ":") {
		return t.readClock(n.value, text[1:])
	}
	if n.digits == 8 && t.count == 0 && strings.HasPrefix(text, "T") { // as in 20240131T143005
		clock, rest := readNumeral(text[1:])
		t.numbers, t.count = [...]numeral{{n.value / 1e4, 4}, {n.value / 100 % 100, 2}, {n.value % 100, 2}}, 3
		t.hour, t.minute, t.second, t.clocked = clock.value/1e4, clock.value/100%100, clock.value%100, true
		return rest, clock.digits == 6
	}
	if t.count == len(t.numbers) || n.digits > 4 || n.digits == 3 {
		return text, false
	}
	t.dotted = t.dotted || t.count == 0 && n.digits <= 2 && strings.HasPrefix(text, ".")
	t.numbers[t.count] = n
	t.count++
	return text, true
}

func (t *timeParts) readClock(hour int, text string) (string, bool) {
	minute, text := readNumeral(text)
	t.hour, t.minute, t.clocked = hour, minute.value, true
	if !strings.HasPrefix(text, ":") {
		return text, minute.digits == 2
	}
	second, text := readNumeral(text[1:])
	t.second = second.value
	return t.readFraction(text), minute.digits == 2 && second.digits == 2
}

func (t *timeParts) readFraction(text string) (rest string) {
	if len(text) < 2 || text[0] != '.' && text[0] != ',' || text[1]-'0' > 9 {
		return text
	}
	fraction, rest := readNumeral(text[1:])
	t.micros = int(int64(fraction.value) * 1e6 / powersOfTen[fraction.digits])
	return rest
}

func (t *timeParts) readOffset(text string) (string, bool) {
	n, rest := readNumeral(text[1:])
	hours, minutes := n.value, 0
	if n.digits == 4 {
		hours, minutes = n.value/100, n.value%100
	} else if strings.HasPrefix(rest, ":") {
		var m numeral
		m, rest = readNumeral(rest[1:])
		minutes = m.value
	}
	t.zoned, t.offset = true, hours*3600+minutes*60
	if text[0] == '-' {
		t.offset = -t.offset
	}
	return rest, n.digits > 0 && hours <= 23 && minutes <= 59
}

func (t *timeParts) readWord(word string) bool {
	is := func(other string) bool { return strings.EqualFold(word, other) }
	starts := func(name string) bool { return 3 <= len(word) && len(word) <= len(name) && is(name[:len(word)]) }
	switch {
	case word == "T":
		return true
	case word == "Z" || is("z") || is("UTC") || is("GMT"):
		t.zoned = true
		return true
	case is("am") || is("pm"):
		ok := t.clocked && t.hour <= 12
		if t.hour %= 12; is("pm") {
			t.hour += 12
		}
		return ok
	}
	for month := time.January; month <= time.December && t.month == 0; month++ {
		if starts(month.String()) {
			t.month = int(month)
			return true
		}
	}
	for day := time.Sunday; day <= time.Saturday; day++ {
		if starts(day.String()) {
			return true
		}
	}
	return is("t") || is("at") || is("of") || is("st") || is("nd") || is("rd") || is("th")
}

func (t *timeParts) possibleOrders() (orders Traits) {
	if t.month != 0 || t.numbers[0].digits == 4 {
		return 0
	}
	if t.dotted || t.numbers[1].value <= 12 {
		orders |= DayFirst
	}
	if !t.dotted && t.numbers[0].value <= 12 {
		orders |= MonthFirst
	}
	return orders
}

func (t *timeParts) date(order Traits) (year, month, day int) {
	first, second, last := t.numbers[0], t.numbers[1], t.numbers[t.count-1]
	switch {
	case first.digits == 4 && t.month != 0:
		return first.value, t.month, second.value
	case first.digits == 4:
		return first.value, second.value, last.value
	case t.month != 0:
		month, day = t.month, first.value
	case order == MonthFirst:
		month, day = first.value, second.value
	default:
		month, day = second.value, first.value
	}
	if last.digits == 4 {
		return last.value, month, day
	}
	return 1969 + (last.value+31)%100, month, day // 69 to 68, as POSIX has it
}

func (t *timeParts) isRFC3339(text string) bool {
	return len(text) >= 20 && text[len(text)-1] == 'Z' && text[4] == '-' && text[7] == '-' && text[10] == 'T' &&
		text[13] == ':' && text[16] == ':' && (len(text) == 20 || text[19] == '.' && text[len(text)-2]-'0' <= 9) && t.count == 3
}
