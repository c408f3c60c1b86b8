package record

import (
	"strings"
	"time"
)

// A Time is an instant, unless it has one of these traits. Then it is zoneless: it holds
// what a calendar or a clock shows, counted as if that were in UTC, and Locale.Time places
// it in a zone. Checkpoints hold these numbers.
const (
	dateTrait      Traits = 1 << 6
	wallClockTrait Traits = 1 << 7
	zoneless              = dateTrait | wallClockTrait
)

const (
	microsPerDay = 24 * 60 * 60 * 1e6
	// WallClockLayout is how a time without a zone is written.
	WallClockLayout = "2006-01-02T15:04:05.999999999"
)

// NewDate returns a date, given in days since 1970. It is the same day in every zone.
func NewDate(days int64) Value {
	return Value{bits: days * microsPerDay, kind: Time, attr: uint8(dateTrait)}
}

// NewWallClock returns a time without a zone, given in microseconds since its clock showed
// the start of 1970.
func NewWallClock(micros int64) Value {
	return Value{bits: micros, kind: Time, attr: uint8(wallClockTrait)}
}

// IsDate reports whether v is a date.
func (v Value) IsDate() bool { return v.kind == Time && v.Traits()&dateTrait != 0 }

// IsWallClock reports whether v is a time of day on a date, without a zone.
func (v Value) IsWallClock() bool { return v.kind == Time && v.Traits()&wallClockTrait != 0 }

// WithZoneOf returns a Time as an instant, a date or a wall-clock time, whichever the
// traits are those of. It undoes Locale{}.Time.
func (v Value) WithZoneOf(traits Traits) Value {
	if v.kind != Time || traits&zoneless == 0 {
		return v
	}
	return Value{bits: v.bits, kind: Time, attr: uint8(traits & zoneless)}
}

// SpareNanos returns the nanoseconds that a Time's text has beyond whole microseconds.
func (v Value) SpareNanos() int64 {
	const micros = len("2006-01-02T15:04:05.000000")
	if len(v.text) <= micros || v.text[micros-7] != '.' || strings.TrimLeft(v.text[micros-6:micros], "0123456789") != "" {
		return 0
	}
	spare, _ := readNumeral(v.text[micros:])
	return int64(spare.value) * 1000 / powersOfTen[spare.digits]
}

// ExactTime is like Time, but keeps the nanoseconds.
func (v Value) ExactTime() time.Time { return v.Time().Add(time.Duration(v.SpareNanos())) }

// layout returns the layout in which a Time is written.
func (v Value) layout() string {
	switch v.Traits() & zoneless {
	case dateTrait:
		return time.DateOnly
	case wallClockTrait:
		return WallClockLayout
	}
	return time.RFC3339Nano
}

// Date returns v as a date, a null, or Bad. A time is a date only if it is at the start of
// a day, in UTC or in the locale's zone.
func (l Locale) Date(v Value) Value {
	moment := Locale{Spelling: l.Spelling}.Time(v)
	if moment.kind != Time {
		return moment
	}
	if moment.SpareNanos() == 0 {
		if moment.bits%microsPerDay == 0 {
			return NewDate(moment.bits / microsPerDay)
		}
		if local := l.Time(v); l.Zone != nil {
			year, month, day := local.Time().In(l.Zone).Date()
			if date := NewDate(daysSince1970(year, int(month), day)); l.place(date.bits) == local.bits {
				return date
			}
		}
	}
	return Badf(`%s is not a date, because it has a time of day: drop that with trunc_time(time, "day")`, v.Quoted())
}

// instant returns the instant at which a zoneless time begins in the locale's zone.
func (l Locale) instant(v Value) Value {
	placed := NewTime(l.place(v.bits))
	if spare := v.SpareNanos(); spare != 0 {
		placed.text = placed.Time().Add(time.Duration(spare)).Format(time.RFC3339Nano)
	}
	return placed
}

// place converts microseconds on the clocks of the locale's zone to microseconds in UTC.
// A time that the clocks skipped moves forward by the length of the gap, so that a day
// whose midnight was skipped does not begin on the day before.
func (l Locale) place(clock int64) int64 {
	if l.Zone == nil {
		return clock
	}
	placed := time.Date(1970, time.January, 1+int(clock/microsPerDay), 0, 0, int(clock%microsPerDay/1e6), int(clock%1e6)*1000, l.Zone)
	_, offset := placed.Zone()
	return max(placed.UnixMicro(), clock-int64(offset)*1e6)
}
