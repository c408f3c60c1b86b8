package record

import (
	"time"

	"github.com/streamer/streamer/internal/base/option"
)

// Time returns v as an instant, a null, or Bad. A date or a wall-clock time is placed in
// the locale's zone.
func (l Locale) Time(v Value) Value {
	switch {
	case v.kind == Time && v.Traits()&zoneless != 0:
		return l.instant(v)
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
	if rest := parts.readISO(v.text); (rest != "" || !parts.hasClock) && !parts.read(rest) {
		return Value{}, false
	}
	order := parts.possibleOrders()
	if order == DateOrders && parts.numbers[0].value != parts.numbers[1].value {
		order = l.choose(v, DateOrders)
		if order == 0 || order == DateOrders {
			return Badf("%s can be read day first or month first: %s", v.Quoted(),
				option.Text("choose with --date-order dmy or --date-order mdy")), true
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

// PossibleOrders returns the orders of day and month in which text is a valid date. It
// returns 0 if text is not a date, or if its form fixes the order, as ISO dates do.
func PossibleOrders(text string) Traits {
	var parts timeParts
	if !parts.read(parts.readISO(text)) || parts.dotted {
		return 0
	}
	return parts.possibleOrders()
}

// compose builds a time from a date and the clock and zone of parts. It reports false if a
// part is out of range.
func (l Locale) compose(year, month, day int, clock *timeParts) (Value, bool) {
	if month < 1 || month > 12 || day < 1 || day > 28 && day > time.Date(year, time.Month(month)+1, 0, 0, 0, 0, 0, time.UTC).Day() ||
		clock.hour > 23 || clock.minute > 59 || clock.second > 60 {
		return Value{}, false
	}
	seconds := daysSince1970(year, month, day)*86400 + int64(clock.hour*3600+clock.minute*60+clock.second-clock.offset)
	if l.Zone != nil && !clock.hasZone {
		seconds = l.place(seconds*1e6) / 1e6
	}
	return NewTime(seconds*1e6 + int64(clock.micros)), true
}

// daysSince1970 returns the number of days since 1970-01-01, several times faster than
// time.Date. It starts years in March, so that leap days come last, and adds 400 years, so
// that all numbers are positive.
func daysSince1970(year, month, day int) int64 {
	months := uint32((year+400)*12 + month - 3)
	years := months / 12
	return int64(years*365+years/4-years/100+years/400+(153*(months%12)+2)/5) + int64(day) - 865566
}

// epochTime reads a number as a time: as digits such as 20240131, or as a count since
// 1970. It infers the count's unit from its size, which is right for the years 1973 to
// 5138.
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

// EpochTime returns the time that is count × microsEach microseconds after 1970.
func EpochTime(count, microsEach Value) Value {
	const year0, year10000 = -62167219200e6, 253402300800e6
	if product := Multiply(count, microsEach); product.kind != Bad {
		if micros, ok := Round(product, 0).Int(); ok && year0 <= micros && micros < year10000 {
			return NewTime(micros)
		}
	}
	return Badf("%s is out of the range of times", count.Quoted())
}
