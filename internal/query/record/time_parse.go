package record

import (
	"strings"
	"time"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// timeParts holds the components of a time while its text is parsed.
type timeParts struct {
	numbers                      [3]numeral // of the date
	count                        int        // how many of numbers are set
	month                        int        // if named
	dotted                       bool       // the date is written like 31.01.2024
	hour, minute, second, micros int
	hasClock, hasZone            bool
	offset                       int // seconds east of UTC
}

// A numeral is a number and how many digits it was written with.
type numeral struct{ value, digits int }

func readNumeral(text string) (n numeral, rest string) {
	for ; n.digits < len(text) && n.digits < 9 && text[n.digits]-'0' <= 9; n.digits++ {
		n.value = n.value*10 + int(text[n.digits]-'0')
	}
	return n, text[n.digits:]
}

// readISO is the fast path for text that starts like 2024-01-31T14:30:05. It returns the
// unread rest, which is all of text if it starts otherwise.
func (t *timeParts) readISO(text string) (rest string) {
	if len(text) < 19 || text[10] != 'T' && text[10] != ' ' || len(text) > 19 && text[19]-'0' <= 9 {
		return text
	}
	date, dateOK := digitPairs(unchecked.TextOf(text).Uint64(2)) // 24-01-31
	clock, clockOK := digitPairs(unchecked.TextOf(text).Uint64(11) ^ ('-'^':')*betweenPairs)
	if text[0]-'0' > 9 || text[1]-'0' > 9 || !dateOK || !clockOK {
		return text
	}
	t.numbers[0] = numeral{int(text[0]-'0')*1000 + int(text[1]-'0')*100 + int(byte(date)), 4}
	t.numbers[1], t.numbers[2], t.count = numeral{int(byte(date >> 24)), 2}, numeral{int(byte(date >> 48)), 2}, 3
	t.hour, t.minute, t.second, t.hasClock = int(byte(clock)), int(byte(clock>>24)), int(byte(clock>>48)), true
	rest = text[19:]
	if rest == "Z" {
		t.hasZone = true
		return ""
	}
	return t.readFraction(rest)
}

// betweenPairs has a 1 in the two bytes that hold the separators of a word such as
// 24-01-31.
const betweenPairs = 1<<16 | 1<<40

// digitPairs reads a word such as 24-01-31, and returns its numbers in bytes 0, 3 and 6.
func digitPairs(word uint64) (numbers uint64, ok bool) {
	const ones = 0x0101010101010101
	word ^= '0'*ones ^ ('0'^'-')*betweenPairs
	return word*10 + word>>8, (word+0x76*ones+9*betweenPairs|word)&(0x80*ones) == 0
}

// read parses what readISO has left, and reports whether the parts make a complete date.
func (t *timeParts) read(text string) bool {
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
		case (c == '+' || c == '-') && t.hasClock && (t.count >= 2 || t.month != 0):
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
	if n.digits <= 2 && !t.hasClock && strings.HasPrefix(text, ":") {
		return t.readClock(n.value, text[1:])
	}
	if n.digits == 8 && t.count == 0 && strings.HasPrefix(text, "T") { // as in 20240131T143005
		clock, rest := readNumeral(text[1:])
		t.numbers, t.count = [...]numeral{{n.value / 1e4, 4}, {n.value / 100 % 100, 2}, {n.value % 100, 2}}, 3
		t.hour, t.minute, t.second, t.hasClock = clock.value/1e4, clock.value/100%100, clock.value%100, true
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
	t.hour, t.minute, t.hasClock = hour, minute.value, true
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
	t.hasZone, t.offset = true, hours*3600+minutes*60
	if text[0] == '-' {
		t.offset = -t.offset
	}
	return rest, n.digits > 0 && hours <= 23 && minutes <= 59
}

func (t *timeParts) readWord(word string) bool {
	is := func(other string) bool { return len(word) == len(other) && strings.EqualFold(word, other) }
	starts := func(name string) bool { return 3 <= len(word) && len(word) <= len(name) && is(name[:len(word)]) }
	switch {
	case word == "T":
		return true
	case word == "Z" || is("z") || is("UTC") || is("GMT"):
		t.hasZone = true
		return true
	case is("am") || is("pm"):
		ok := t.hasClock && t.hour <= 12
		t.hour %= 12
		if is("pm") {
			t.hour += 12
		}
		return ok
	}
	named := len(word) >= 3 && mayNameMonthOrDay(word)
	for month := time.January; named && month <= time.December && t.month == 0; month++ {
		if starts(month.String()) {
			t.month = int(month)
			return true
		}
	}
	for day := time.Sunday; named && day <= time.Saturday; day++ {
		if starts(day.String()) {
			return true
		}
	}
	return is("t") || is("at") || is("of") || is("st") || is("nd") || is("rd") || is("th")
}

// mayNameMonthOrDay tests the first three bytes of a text.
func mayNameMonthOrDay(text string) bool { return isMonthOrDay(firstThree(text)) }

func firstThree(text string) uint32 {
	return uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | 0x202020
}

// isMonthOrDay tests the low three bytes of a word, which are in lower case.
func isMonthOrDay(word uint32) bool { return monthsAndDays[word<<8*nameHash>>26] == word&0xffffff }

// nameHash gives each of monthsAndDays a slot of its own.
const nameHash = 0x1e2feb

var monthsAndDays = func() (table [64]uint32) {
	for name := range strings.FieldsSeq("jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun") {
		table[firstThree(name)<<8*nameHash>>26] = firstThree(name)
	}
	return table
}()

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
	return 1969 + (last.value+31)%100, month, day // 1969 to 2068, as in POSIX
}

func (t *timeParts) isRFC3339(text string) bool {
	return len(text) >= 20 && text[len(text)-1] == 'Z' && text[4] == '-' && text[7] == '-' && text[10] == 'T' &&
		text[13] == ':' && text[16] == ':' && (len(text) == 20 || text[19] == '.' && text[len(text)-2]-'0' <= 9) && t.count == 3
}
