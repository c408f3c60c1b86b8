package nats

import (
	"context"
	"fmt"
	"sync/atomic"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
)

// fitRejects cuts the records of rejects to what a message holds. A record that
// was rejected for its size would otherwise be too large again, with nowhere to go.
func fitRejects(rejects flow.Stream[flow.Reject], maxMessage *atomic.Int64) flow.Stream[flow.Reject] {
	step := func(_ context.Context, in, out *flow.Batch[flow.Reject]) error {
		out.Origins = append(out.Origins, in.Origins...)
		for _, reject := range in.Items {
			// The file's path takes room twice: in the reject's text and in a header.
			room := int(maxMessage.Load()) - 2*headerRoom - 2*maxEscaped*len(reject.Error())
			if keep := fittingPrefix(reject.Record, room); keep < len(reject.Record) {
				reject.Cause = fmt.Errorf("%w (only the first %d of the record's %d bytes are kept here)", reject.Cause, keep, len(reject.Record))
				reject.Record = reject.Record[:keep]
			}
			out.Items = append(out.Items, reject)
		}
		return nil
	}
	return flow.Apply(rejects, func() flow.Step[flow.Reject, flow.Reject] { return step })
}

// maxEscaped is the most that a byte takes in a JSON string.
const maxEscaped = len(`\u0000`)

// fittingPrefix returns how many of a record's first bytes are certain to fit in room as JSON.
func fittingPrefix(record []byte, room int) int {
	base64 := 0
	if !utf8.Valid(record) {
		base64 = 2 // such a record is also written in base64, at up to 2 bytes for each
	}
	for i, b := range record {
		switch {
		case b == '"' || b == '\\':
			room -= base64 + 2
		case b < ' ' || b > '~' || b == '<' || b == '>' || b == '&':
			room -= base64 + maxEscaped
		default:
			room -= base64 + 1
		}
		if room < 0 {
			for base64 == 0 && !utf8.RuneStart(record[i]) {
				i--
			}
			return i
		}
	}
	return len(record)
}
