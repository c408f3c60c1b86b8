package record

import (
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/base/option"
)

// A Locale says how text is read as a number or time. What it does not specify is inferred
// from the value or from the rest of its file. A value that is still ambiguous is an
// error.
type Locale struct {
	// Spelling holds at most one of DecimalPoint and DecimalComma, and one of
	// DayFirst and MonthFirst.
	Spelling Traits
	// Zone is that of times that name none. Nil means UTC.
	Zone *time.Location
	// Currencies says which amounts are numbers. See For.
	Currencies *Currencies
}

// The pairs of traits that say how numbers and dates are spelled.
const (
	DecimalMarks = DecimalPoint | DecimalComma
	DateOrders   = DayFirst | MonthFirst
)

// ParseSpelling returns the Spelling for a decimal mark and a date order. Either may be empty.
func ParseSpelling(decimalMark, dateOrder string) (Traits, error) {
	mark, ok := map[string]Traits{"": 0, ".": DecimalPoint, ",": DecimalComma}[decimalMark]
	if !ok {
		return 0, option.Errorf(`--decimal-mark is %q, and must be "." or ","`, decimalMark)
	}
	order, ok := map[string]Traits{"": 0, "dmy": DayFirst, "mdy": MonthFirst}[dateOrder]
	if !ok {
		return 0, option.Errorf(`--date-order is %q, and must be "dmy" or "mdy"`, dateOrder)
	}
	return mark | order, nil
}

// choose returns which of a pair of traits applies to v: the locale's, or else the file's.
func (l Locale) choose(v Value, among Traits) Traits {
	if chosen := l.Spelling & among; chosen != 0 {
		return chosen
	}
	return v.Traits() & among
}

// Number returns v as a number, a null, or Bad.
func (l Locale) Number(v Value) Value {
	if !v.IsText() {
		if v.IsNumber() || v.IsNull() || v.kind == Bad {
			return v
		}
		return Badf("%s is not a number", v.Quoted())
	}
	if number, ok := plainDecimal(v.text); ok && (number.attr == 0 || l.choose(v, DecimalMarks)&DecimalComma == 0) {
		return number
	}
	if IsNullWord(v.text) {
		return Value{}
	}
	if number, ok := l.TryNumber(v); ok {
		return number
	}
	return Badf("%s is not a number", v.Quoted())
}

// TryNumber reports whether a Cell or Text is spelled like a number or an amount. The number
// is Bad if it can be read in two ways, or is in another currency than the others.
func (l Locale) TryNumber(v Value) (Value, bool) {
	marks := l.choose(v, DecimalMarks)
	if number, ok := plainDecimal(v.text); ok && (number.attr == 0 || marks&DecimalComma == 0) {
		return number, true
	}
	text, currency := splitAmount(strings.TrimSpace(v.text))
	switch possible := PossibleMarks(text); {
	case possible == 0:
		return Value{}, false
	case possible != DecimalMarks:
		marks = possible
	case !strings.ContainsAny(text, ".,"):
		marks = DecimalPoint
	case marks == 0 && !strings.Contains(text, ","):
		marks = DecimalPoint
	case marks == 0 || marks == DecimalMarks:
		return Badf("%s can be read with a decimal mark or a thousands mark: %s", v.Quoted(),
			option.Text("choose with --decimal-mark . or --decimal-mark ,")), true
	}
	number := spelledNumber(text, marks)
	if currency != "" && text != "0" {
		if bad, ok := l.Currencies.check(v, currency); !ok {
			return bad, true
		}
	}
	return number, true
}

// IsNullWord reports whether text stands for a missing number or time.
func IsNullWord(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || len(text) <= 4 && (strings.EqualFold(text, "NA") || strings.EqualFold(text, "n/a") ||
		strings.EqualFold(text, "null") || text == `\N` || text == "-")
}

// PossibleMarks returns the decimal marks with which text is a number: none,
// one, or both DecimalPoint and DecimalComma.
func PossibleMarks(text string) (marks Traits) {
	mantissa, exponent := splitNumber(text)
	if exponent != "" {
		if _, err := strconv.ParseInt(exponent[1:], 10, 32); err != nil {
			return 0
		}
	}
	if fitsMarks(mantissa, '.', ',') {
		marks |= DecimalPoint
	}
	if fitsMarks(mantissa, ',', '.') {
		marks |= DecimalComma
	}
	return marks
}

const minusSign = "\u2212"

// splitNumber drops the sign, and splits the rest into the mantissa and the exponent with
// its e.
func splitNumber(text string) (mantissa, exponent string) {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		text = text[1:]
	} else {
		text = strings.TrimPrefix(text, minusSign)
	}
	for i := range len(text) {
		if text[i]|0x20 == 'e' {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// fitsMarks reports whether mantissa is a number with the given decimal and thousands
// marks. Thousands marks must separate groups of three digits, though earlier groups may
// have two, as in India.
func fitsMarks(mantissa string, decimal, thousands rune) bool {
	digits, group, marked, inFraction := 0, 0, false, false
	for _, char := range mantissa {
		switch {
		case '0' <= char && char <= '9':
			digits++
			group++
		case inFraction:
			return false
		case char == decimal:
			if marked && group != 3 {
				return false
			}
			inFraction = true
		case char == thousands || char == ' ' || char == '\'' || char == '\u00a0' || char == '\u202f' || char == '\u2019':
			if group == 0 || group > 3 || marked && group == 1 || mantissa[0] == '0' {
				return false
			}
			group, marked = 0, true
		default:
			return false
		}
	}
	return digits > 0 && (inFraction || !marked || group == 3)
}

// spelledNumber reads text, which is a number with the given decimal mark.
func spelledNumber(text string, mark Traits) Value {
	decimal := byte('.')
	if mark == DecimalComma {
		decimal = ','
	}
	mantissa, exponent := splitNumber(text)
	var room [40]byte
	digits := room[:0]
	for _, c := range []byte(mantissa) {
		if c-'0' <= 9 {
			digits = append(digits, c)
		} else if c == decimal {
			digits = append(digits, '.')
		}
	}
	plain := strings.TrimSuffix(strings.TrimLeft(string(digits), "0"), ".")
	if plain == "" || plain[0] == '.' {
		plain = "0" + plain
	}
	if text[0] == '-' || strings.HasPrefix(text, minusSign) {
		plain = "-" + plain
	}
	number := exactFromText(plain)
	if exponent == "" || number.kind == Bad {
		return number
	}
	// With a small exponent, the number stays exact.
	if power, _ := strconv.Atoi(exponent[1:]); -maxScale <= power && power <= maxScale {
		exact, _ := new(big.Rat).SetString(plain + exponent)
		return NewExact(exact, max(number.Scale()-power, 0))
	}
	f, err := strconv.ParseFloat(plain+exponent, 64)
	if err != nil {
		return Badf("the number %.60s is too large", text)
	}
	return NewFloat(f)
}

// Bool returns v as true or false, a null, or Bad.
func (Locale) Bool(v Value) Value {
	if v.kind == Bool || v.kind == Bad || v.IsNull() {
		return v
	}
	if v.IsText() || v.kind == Decimal {
		text := strings.TrimSpace(v.String())
		for i, word := range [...]string{"true", "false", "yes", "no", "1", "0", "t", "f", "y", "n"} {
			if strings.EqualFold(text, word) {
				return NewBool(i%2 == 0)
			}
		}
		if IsNullWord(text) {
			return Value{}
		}
	}
	return Badf("%s is neither true nor false", v.Quoted())
}
