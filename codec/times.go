package codec

import (
	"time"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

func times(tag tag) converter {
	convert := converter{stored: types.Of(types.Micros), fill: fillTimes, value: spelledTime, vector: spelledTimes}
	switch {
	case tag.has("nanos"):
		convert.stored.Kind = types.Nanos
	case tag.key == "parquet":
		convert.value, convert.vector = microsTime, microsTimes
	}
	return convert
}

func fillTimes(c *conversion, values *record.Vector, to slots) {
	moments := c.locale.TimeVector(&c.arena, values)
	for i := range moments.Len {
		at := unchecked.As[time.Time](to.at(i))
		var text string
		if values.IsMisfit(i) {
			text = values.At(i).Text()
		} else if values.Texts != nil {
			text = values.Texts[i]
		}
		// A record.Value has no zone or nanoseconds, so RFC 3339 text that may have them is parsed again.
		if len(text) >= len("2006-01-02T15:04:05Z") && text[10] == 'T' &&
			(text[len(text)-3] == ':' || len(text) > len("2006-01-02T15:04:05.000000Z") || moments.IsMisfit(i)) {
			if moment, err := time.ParseInLocation(time.RFC3339, text, time.UTC); err == nil {
				*at = moment
				continue
			}
		}
		if !moments.IsMisfit(i) && (moments.Texts == nil || len(moments.Texts[i]) <= len("2006-01-02T15:04:05.000000")) {
			*at = time.UnixMicro(moments.Ints[i]).UTC()
		} else if v := moments.At(i); v.Kind() == record.Time {
			*at = v.ExactTime()
		} else {
			c.misfit(i, v)
		}
	}
}

func microsTime(_ *record.Arena, at unchecked.Address) record.Value {
	return record.NewTime(unchecked.As[time.Time](at).UnixMicro())
}

func microsTimes(c *conversion, from slots, n int) *record.Vector {
	moments := c.arena.NewVector(record.Time, n)
	clear(moments.Traits)
	for i := range moments.Ints {
		moments.Ints[i] = unchecked.As[time.Time](from.at(i)).UnixMicro()
	}
	return moments
}

// spelledTime is microsTime with the text of the time, which has its zone and nanoseconds.
func spelledTime(a *record.Arena, at unchecked.Address) record.Value {
	text, err := unchecked.As[time.Time](at).AppendText(a.Buffer())
	if err != nil {
		return record.Badf("%v", err)
	}
	return microsTime(a, at).WithText(a.Keep(text))
}

// spelledTimes takes the date of a time in UTC from the time before it, which is mostly of the same day.
func spelledTimes(c *conversion, from slots, n int) *record.Vector {
	const secondsPerDay = 24 * 60 * 60
	moments := microsTimes(c, from, n)
	moments.Texts = c.arena.Texts.Take(n)
	var date string
	var midnight int64
	for i := range n {
		moment := *unchecked.As[time.Time](from.at(i))
		inUTC := moment.Location() == time.UTC
		if seconds := uint64(moment.Unix() - midnight); inUTC && date != "" && seconds < secondsPerDay {
			text := appendClock(unchecked.Append(c.arena.Buffer(), date), seconds, moment.Nanosecond())
			moments.Texts[i] = c.arena.Keep(append(text, 'Z'))
			continue
		}
		v := c.valueAt(from, i)
		moments.Put(i, v)
		if inUTC && !v.IsNull() {
			date, midnight = v.Text()[:len("2006-01-02T")], moment.Truncate(24*time.Hour).Unix()
		}
	}
	return moments
}

// appendClock appends a time of day as RFC 3339 has it, without trailing zeros in its fraction.
func appendClock(dst []byte, seconds uint64, nanos int) []byte {
	h, m, s := byte(seconds/3600), byte(seconds/60%60), byte(seconds%60)
	dst = append(dst, '0'+h/10, '0'+h%10, ':', '0'+m/10, '0'+m%10, ':', '0'+s/10, '0'+s%10)
	if nanos > 0 {
		dst = append(dst, '.')
	}
	for ; nanos > 0; nanos = nanos % 1e8 * 10 {
		dst = append(dst, '0'+byte(nanos/1e8))
	}
	return dst
}
