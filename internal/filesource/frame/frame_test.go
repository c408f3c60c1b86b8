package frame

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/stored"
)

// quoted scans lines in which quotes protect line ends. Its guesses ignore quotes.
type quoted struct{ scanned *int }

func (quoted) Reset() {}

func (quoted) Guess(_ string, data []byte) int {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1
	}
	return -1
}

func (q quoted) Scan(_ string, data []byte, end flow.End) flow.Run[string] {
	*q.scanned += len(data)
	var ends []int
	size, inside := 0, false
	for i, c := range data {
		inside = inside != (c == '"')
		if c == '\n' && !inside || end == flow.AtEOF && i == len(data)-1 {
			size, ends = i+1, append(ends, i+1)
		}
	}
	lines := func(upTo int) int { return bytes.Count(data[:upTo], []byte("\n")) }
	return flow.Run[string]{Bytes: size, Lines: lines(size), Records: len(ends), Decode: func(at flow.Origin, out *flow.Batch[string]) {
		start := 0
		for _, end := range ends {
			out.Items = append(out.Items, fmt.Sprintf("%d@%d %q", int(at.Line)+lines(start), int(at.Offset)+start, data[start:end]))
			start = end
		}
	}}
}

// read frames content up to its end from where f stands, in pieces of the given sizes.
func read(t *testing.T, f *Framer[string], content []byte, finished bool, size func() int) (records []string, rejects []flow.Reject, scanned int) {
	t.Helper()
	*f = Framer[string]{MaxRecord: f.MaxRecord, Position: f.Position, Fingerprinting: true, Digest: Digest{Fingerprint: f.Digest.Fingerprint}}
	if !f.Resume(content[ResumeFrom(f.Position, f.Digest.Fingerprint):]) {
		t.Fatal("the tail differs")
	}
	var out Output[string]
	scanner := quoted{&scanned}
	for rest, first := content[f.Offset:], true; len(rest) > 0; first = false {
		n := min(size(), len(rest))
		f.Add(Scan(scanner, "", bytes.Clone(rest[:n]), new([]byte), first, true), &out)
		rest = rest[n:]
	}
	f.Flush(scanner, &out)
	if finished && f.Pending() {
		f.Finish(scanner, &out)
	}
	var batch flow.Batch[string]
	for _, span := range out.Spans {
		span.Decode(span.At, &batch)
	}
	return batch.Items, out.Rejects, scanned
}

func fingerprintOf(data []byte) Fingerprint {
	var digest Digest
	_, _ = digest.Write(data)
	return digest.Fingerprint
}

func TestPiecesAndRestartsChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		content := make([]byte, random.IntN(6000))
		for i := range content {
			content[i] = "abcdefghijk\n\n\""[random.IntN(14)]
		}
		var want flow.Batch[string]
		quoted{new(int)}.Scan("", content, flow.AtEOF).Decode(flow.Origin{Line: 1}, &want)

		var got []string
		f, largest := &Framer[string]{MaxRecord: 1 << 20}, 1+random.IntN(500)
		for grown := 0; grown < len(content); {
			grown = min(len(content), grown+1+random.IntN(4000))
			records, _, _ := read(t, f, content[:grown], grown == len(content), func() int { return 1 + random.IntN(largest) })
			got = append(got, records...)
		}
		if !slices.Equal(got, want.Items) || f.Records != int64(len(got)) {
			t.Fatalf("%q\n got %q\nwant %q", content, got, want.Items)
		}
		if f.Digest.Fingerprint != fingerprintOf(content) || f.Digest.All != stored.Checksum(content) {
			t.Fatalf("fingerprint %+v, want %+v", f.Digest.Fingerprint, fingerprintOf(content))
		}
	}
}

func TestUnclosedQuoteCostsOneLine(t *testing.T) {
	content := []byte("a\n\"open\n" + strings.Repeat("row\n", 100))
	for size := 1; size < 50; size++ {
		records, rejects, _ := read(t, &Framer[string]{MaxRecord: 100}, content, true, func() int { return size })
		if len(records) != 101 || records[1] != `3@8 "row\n"` || len(rejects) != 1 || string(rejects[0].Record) != `"open` || rejects[0].Line != 2 {
			t.Fatalf("in pieces of %d: %q, %v", size, records, rejects)
		}
	}
}

func TestRowsBehindAnUnclosedQuoteComeLittleByLittle(t *testing.T) {
	const limit = 2 * runsAtOnce * eagerCarry
	for _, rows := range []int{limit/1000 + 10, 2 * limit / 1000} {
		content := []byte("\"open\n" + strings.Repeat(strings.Repeat("x", 999)+"\n", rows))
		f, scanner, out := &Framer[string]{MaxRecord: limit}, quoted{new(int)}, new(Output[string])
		for data := range slices.Chunk(content, eagerCarry) {
			before := f.Offset
			f.Add(Scan(scanner, "", data, new([]byte), false, false), out)
			if f.Offset-before > limit*3/4 {
				t.Fatalf("%d bytes at once", f.Offset-before)
			}
		}
		f.Flush(scanner, out)
		if len(out.Rejects) != 1 || f.Records != int64(rows+1) || f.Offset != int64(len(content)) {
			t.Fatalf("%d rejects, up to %+v", len(out.Rejects), f.Position)
		}
	}
}

// silent finds lines without allocating.
type silent struct{ quoted }

func (silent) Scan(_ string, data []byte, _ flow.End) flow.Run[string] {
	return flow.Run[string]{Bytes: bytes.LastIndexByte(data, '\n') + 1, Records: bytes.Count(data, []byte("\n"))}
}

func TestSeamsAllocateNothing(t *testing.T) {
	f, data, out := &Framer[string]{MaxRecord: 100}, []byte("end\nwhole\nstart"), new(Output[string])
	var seams []byte
	allocations := testing.AllocsPerRun(100, func() {
		seams, out.Spans = seams[:0], out.Spans[:0]
		f.Add(Scan(silent{}, "", data, &seams, false, false), out)
	})
	if allocations > 0 || string(seams) != "startend\n" {
		t.Fatalf("%v allocations for the seam %q", allocations, seams)
	}
}

func TestLongRecordTakesLinearTime(t *testing.T) {
	content := []byte(`"` + strings.Repeat("123456789\n", 1<<20) + "\"\n")
	records, _, scanned := read(t, &Framer[string]{MaxRecord: 64 << 20}, content, true, func() int { return 256 << 10 })
	if len(records) != 1 || scanned > 8*len(content) {
		t.Fatalf("%d records, after scanning %d times their size", len(records), scanned/len(content))
	}
}

func TestRemainderNeverPassesAsARecord(t *testing.T) {
	f, size := &Framer[string]{MaxRecord: 100}, func() int { return 3 }
	var got []string
	var content []byte
	for _, more := range []string{"a\nb", "c", "\"\nd\"\ne\n"} {
		content = append(content, more...)
		records, rejects, _ := read(t, f, content, true, size)
		got = append(got, records...)
		for _, reject := range rejects {
			got = append(got, "rejected "+string(reject.Record))
		}
	}
	if want := []string{`1@0 "a\n"`, `2@2 "b"`, "rejected c", `4@9 "e\n"`, "rejected \"\nd\""}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestExtends(t *testing.T) {
	content := []byte(strings.Repeat("0123456789", 500))
	for size, want := range map[int]bool{0: false, 2047: false, 2048: true, 4096: true, 4999: true, 5000: false} {
		if got := fingerprintOf(content).Extends(fingerprintOf(content[:size])); got != want {
			t.Errorf("a prefix of %d bytes: %v", size, got)
		}
	}
	if fingerprintOf(content).Extends(fingerprintOf(content[1:])) {
		t.Error("other bytes pass for a prefix")
	}
}
