package job

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
)

const (
	maxCauses    = 10
	maxCauseSize = 400
)

// A Cause is a kind of rejected record. Two are of one kind if their causes differ only in values.
type Cause struct {
	Kind  uint32 `json:"kind"`
	Count int64  `json:"count"`
	// The rest is that of the latest such record.
	Text string `json:"text"`
	File string `json:"file"`
	Line int64  `json:"line"`
}

// String names the place and the cause of the latest such record.
func (c Cause) String() string {
	return flow.Reject{Origin: flow.Origin{File: &flow.File{Path: cmp.Or(c.File, "a result")}, Line: c.Line}, Cause: errors.New(c.Text)}.Error()
}

// mergeCauses joins two lists that each have the newest first.
func mergeCauses(newer, older []Cause) (joined []Cause) {
	for _, cause := range slices.Concat(newer, older) {
		if i := slices.IndexFunc(joined, func(c Cause) bool { return c.Kind == cause.Kind }); i >= 0 {
			joined[i].Count += cause.Count
		} else if len(joined) < maxCauses {
			joined = append(joined, cause)
		}
	}
	return joined
}

// causes are a job's last few kinds of rejects, the newest first.
type causes struct{ newest atomic.Pointer[[]Cause] }

func (c *causes) list() []Cause {
	if list := c.newest.Load(); list != nil {
		return *list
	}
	return nil
}

// noteCauses passes rejects on, and counts the bad records by kind if anything can ask for them.
func (j *Job) noteCauses(rejects flow.Stream[flow.Reject]) flow.Stream[flow.Reject] {
	if j.program.atomic() && !j.program.observed {
		return rejects
	}
	return flow.Serial(rejects, func(_ context.Context, in, out *flow.Batch[flow.Reject]) error {
		out.Items, out.Origins = append(out.Items, in.Items...), append(out.Origins, in.Origins...)
		if len(in.Items) > 0 {
			j.causes.newest.Store(new(mergeCauses(causesOf(in.Items, j.program.literalMask), j.causes.list())))
		}
		return nil
	})
}

// causesOf leaves out the files that have failed, which are counted apart from bad records.
func causesOf(rejects []flow.Reject, mask *strings.Replacer) (found []Cause) {
	for _, reject := range slices.Backward(rejects) {
		if reject.WholeFile && reject.File != nil {
			continue
		}
		text := mask.Replace(reject.Cause.Error())
		kind := kindOf(text)
		if i := slices.IndexFunc(found, func(c Cause) bool { return c.Kind == kind }); i >= 0 {
			found[i].Count++
		} else if len(found) < maxCauses {
			cause := Cause{Kind: kind, Count: 1, Text: strings.Clone(text[:min(len(text), maxCauseSize)]), Line: reject.Line}
			if reject.File != nil {
				cause.File = reject.File.Path
			}
			found = append(found, cause)
		}
	}
	return found
}

// kindOf hashes a cause without its values: quoted texts, and the words that start as numbers do.
func kindOf(cause string) uint32 {
	if rule, _, ok := strings.Cut(cause, " does not hold"); ok {
		return crc32.ChecksumIEEE([]byte(rule))
	}
	words := make([]byte, 0, 128)
	for cause != "" {
		if quoted, err := strconv.QuotedPrefix(cause); err == nil {
			cause = strings.TrimPrefix(cause[len(quoted):], "…")
			continue
		}
		var word string
		word, cause, _ = strings.Cut(cause, " ")
		if digits := strings.TrimLeft(word, "(-+"); digits != "" && (digits[0] < '0' || digits[0] > '9') {
			words = append(words, word...)
		}
	}
	return crc32.ChecksumIEEE(words)
}
