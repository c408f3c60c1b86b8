package frame

import (
	"bytes"
	"runtime"
	"sort"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
)

// hugeCarry is the size from which a record takes longer to read than a garbage collection usually does.
const hugeCarry = 32 << 20

// extendCarry adds to the carry. A long carry gets all the room that it may need at
// once, because untouched pages cost no memory and each outgrown copy does.
func (f *Framer[T]) extendCarry(data []byte) {
	if need := len(f.carry) + len(data); need > cap(f.carry) && need > 2*eagerCarry {
		room := 2 * need
		if room > f.MaxRecord/2 {
			room = max(need, f.MaxRecord) + 2*eagerCarry
		}
		if room > hugeCarry {
			runtime.GC() // otherwise the copies of several such records pile up between two collections
		}
		f.carry = append(make([]byte, 0, room), f.carry...)
	}
	f.carry = append(f.carry, data...)
}

// drain frames the carry as far as it goes. The many records that an oversize one
// has held up are framed in runs of the usual size, and only so many at a time.
func (f *Framer[T]) drain(scanner flow.Scanner[T], out *Output[T], runs int) {
	for window := eagerCarry; len(f.carry) > 0 && (!f.InRejectedLine || f.skipLine()); {
		data := f.carry
		f.behind = f.behind && window < len(data)
		if f.behind {
			runs--
			if runs < 0 {
				f.retryAt = 1
				return
			}
			data = data[:window]
		}
		run := scanner.Scan(f.Dialect, data, flow.MoreFollows)
		if run.Bytes > 0 && f.emittedEarly() > 0 {
			f.endEarlyRecord(scanner, out)
			continue
		}
		f.emit(run, out)
		f.consume(run.Bytes, run.Lines)
		if run.Bytes == 0 && f.behind {
			window, runs = 2*window, runs+1
		}
		if f.behind || run.Dialect != "" {
			continue
		}
		if len(f.carry) <= f.MaxRecord {
			break
		}
		f.Records++
		f.reject(0, f.carry[:min(maxQuoted, lineEnd(f.carry))], out, option.Errorf(
			"no end of the record within %d bytes, so its first line is skipped: look for an unclosed quote, or raise --max-record", f.MaxRecord))
		f.InRejectedLine, f.behind, window = true, true, eagerCarry
	}
	f.behind, f.retryAt = false, 0
	if len(f.carry) > eagerCarry {
		f.retryAt = min(2*len(f.carry), f.MaxRecord+1)
	}
}

// skipLine consumes the rest of a line, and reports whether it has ended.
func (f *Framer[T]) skipLine() bool {
	end := lineEnd(f.carry)
	switch rest := string(f.carry[end:min(end+2, len(f.carry))]); rest {
	case "", "\r": // a line feed may follow
		f.consume(end, 0)
		return false
	case "\r\n":
		end++
	}
	f.consume(end+1, 1)
	f.InRejectedLine = false
	return true
}

func lineEnd(data []byte) int {
	for _, end := range []byte("\n\r") {
		if i := bytes.IndexByte(data, end); i >= 0 {
			data = data[:i]
		}
	}
	return len(data)
}

// emittedEarly is how much of the carry has been emitted as the last record of a file that seemed finished.
func (f *Framer[T]) emittedEarly() int { return int(max(0, f.Digest.Size-f.Offset)) }

// endEarlyRecord consumes the record that was emitted early, now that its end has
// arrived. That record is the shortest prefix of the carry that scans.
func (f *Framer[T]) endEarlyRecord(scanner flow.Scanner[T], out *Output[T]) {
	scan := func(size int) flow.Run[T] { return scanner.Scan(f.Dialect, f.carry[:size], flow.MoreFollows) }
	size := f.emittedEarly()
	for size < len(f.carry) && scan(size).Bytes == 0 {
		size = min(2*size, len(f.carry))
	}
	run := scan(sort.Search(size, func(size int) bool { return size > 0 && scan(size).Bytes > 0 }))
	f.rejectRemainder(run.Bytes, out)
	f.consume(run.Bytes, run.Lines)
}

// rejectRemainder rejects what follows the record that was emitted early, up to end.
func (f *Framer[T]) rejectRemainder(end int, out *Output[T]) {
	if remainder := f.carry[min(f.emittedEarly(), end):end]; len(bytes.TrimSpace(remainder)) > 0 {
		f.Records++
		f.reject(f.emittedEarly(), bytes.TrimRight(remainder, "\r\n"), out, errContinued)
	}
}
