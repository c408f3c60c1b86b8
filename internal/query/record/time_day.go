package record

import (
	"encoding/binary"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// A dayReader quickly reads times such as 2024-05-01T12:30:00.250Z that have the same day and zone
// as an earlier one, which most in a block do. It leaves the calendar to Locale.Time.
type dayReader struct {
	day, zone string // the text before and after the clock; day is "" if none is known
	midnight  int64
	keepsText bool // the texts are in RFC 3339 and UTC, as times are written
}

const (
	dayLength   = len("2006-01-02T")
	clockLength = len("15:04:05")
	zeroClock   = 0x30303a30303a3030 // 00:00:00 as a word
)

// learn remembers the day of a text that a locale has read.
func (r *dayReader) learn(l Locale, text string, moment Value) {
	if moment.kind != Time || !startsLikeISO(text) {
		return
	}
	zone := strings.TrimLeft(text[dayLength:], "0123456789:.")
	fixed := zone == "" && l.Zone == nil || zone == "Z" || len(zone) <= len("+02:00") && zone != "" && (zone[0] == '+' || zone[0] == '-')
	if clock, ok := readClock(text[dayLength : len(text)-len(zone)]); ok && fixed {
		*r = dayReader{text[:dayLength], zone, moment.bits - clock, moment.text == text}
	}
}

// startsLikeISO reports whether a text has the length and some marks of 2006-01-02 15:04:05.
func startsLikeISO(text string) bool {
	return len(text) >= dayLength+clockLength && text[4] == '-' && text[7] == '-' && text[13] == ':' && text[0]-'0' <= 9
}

func (r *dayReader) read(text string) (micros int64, ok bool) {
	end := len(text) - len(r.zone)
	if end < dayLength+clockLength || len(r.day) != dayLength ||
		[dayLength]byte(unchecked.Bytes(text)) != [dayLength]byte(unchecked.Bytes(r.day)) {
		return 0, false
	}
	for i := range len(r.zone) { // this beats ==, since the zone is short
		if text[end+i] != r.zone[i] {
			return 0, false
		}
	}
	micros, ok = readClock(text[dayLength:end])
	return r.midnight + micros, ok
}

// readClock reads 15:04:05 and up to six decimal places.
func readClock(text string) (micros int64, ok bool) {
	if len(text) < clockLength {
		return 0, false
	}
	const room = 0x767a7f767a7f767d // 127 minus each byte's limit
	word := binary.LittleEndian.Uint64(unchecked.Bytes(text)) ^ zeroClock
	pairs := word*10 + word>>8
	hour, minute, second := int64(pairs&0xff), int64(pairs>>24&0xff), int64(pairs>>48&0xff)
	fraction := text[clockLength:]
	if (word+room|word)&0x8080808080808080 != 0 || hour > 23 {
		return 0, false
	}
	if fraction != "" {
		if fraction[0] != '.' || len(fraction) < 2 || len(fraction) > 7 {
			return 0, false
		}
		for _, digit := range []byte(fraction[1:]) {
			if digit-'0' > 9 {
				return 0, false
			}
			micros = micros*10 + int64(digit-'0')
		}
		micros *= powersOfTen[7-len(fraction)]
	}
	return micros + (hour*3600+minute*60+second)*1e6, true
}
