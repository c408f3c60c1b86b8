package record

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// A utcReader quickly reads times such as 2024-05-01T12:30:00.250Z that are on the same day as
// an earlier one, which most in a block are. It leaves the calendar to Locale.Time.
type utcReader struct {
	day      string // the text up to the T, or "" if none is known
	midnight int64
}

const (
	dayLength   = len("2006-01-02T")
	clockLength = len("15:04:05")
)

// learn remembers the day of a text that Locale.Time has read.
func (r *utcReader) learn(text string, moment Value) {
	if moment.kind != Time || moment.text != text || len(text) <= dayLength+clockLength {
		return
	}
	if clock, ok := readUTCClock(text[dayLength:]); ok {
		r.day, r.midnight = text[:dayLength], moment.bits-clock
	}
}

func (r *utcReader) read(text string) (micros int64, ok bool) {
	if len(text) <= dayLength+clockLength || len(r.day) != dayLength ||
		[dayLength]byte(unchecked.Bytes(text)) != [dayLength]byte(unchecked.Bytes(r.day)) {
		return 0, false
	}
	micros, ok = readUTCClock(text[dayLength:])
	return r.midnight + micros, ok
}

// readUTCClock reads 15:04:05, up to six decimal places, and Z.
func readUTCClock(text string) (micros int64, ok bool) {
	const zeros, room = 0x30303a30303a3030, 0x767a7f767a7f767d // room is 127 minus each byte's limit
	word := binary.LittleEndian.Uint64(unchecked.Bytes(text)) ^ zeros
	pairs := word*10 + word>>8
	hour, minute, second := int64(pairs&0xff), int64(pairs>>24&0xff), int64(pairs>>48&0xff)
	fraction := text[clockLength : len(text)-1]
	if (word+room|word)&0x8080808080808080 != 0 || hour > 23 || text[len(text)-1] != 'Z' {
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
