package record

import "time"

// InLatestYear gives a time that was written without a year the latest one that does not put
// it after written, with a day's grace for clocks and zones. A zero written means now.
func InLatestYear(t, written time.Time) time.Time {
	if written.IsZero() {
		written = time.Now()
	}
	limit := written.Add(24 * time.Hour)
	for year := limit.Year() + 1; ; year-- {
		placed := time.Date(year, t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), t.Location())
		if placed.Month() == t.Month() && !placed.After(limit) { // February 29 needs a leap year
			return placed
		}
	}
}

// Modified returns when the block's file was last written, or the zero time if that is not known.
func (b *Block) Modified() time.Time {
	if len(b.Rows) > 0 {
		if file := b.Origin(b.Rows[0]).File; file != nil {
			return file.Modified
		}
	}
	return time.Time{}
}
