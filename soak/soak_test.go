package main

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestShortSoak(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot rotate a file that is open")
	}
	config{seed: 1, kills: 30, calm: 5 * time.Second, rotation: time.Second, pause: 3 * time.Second, stall: 10 * time.Second, events: true}.run(t)
}

func TestTallyNamesEachFault(t *testing.T) {
	written := []history{{name: "a", count: 4, files: []writtenFile{{"in/x", 0}, {"in/y", 1}}}}
	line := func(number int) string { return record{"a", min(number, 1), number}.String() }
	for name, c := range map[string]struct{ lines, want []string }{
		"none": {lines: []string{line(1), line(0), line(2), line(3)}},
		"lost": {[]string{line(3)}, []string{
			"lost: records 0 to 0 of a, in its file 0 (in/x, from record 0)",
			"lost: records 1 to 2 of a, in its file 1 (in/y, from record 1)",
			"1 records for 4 that were written",
		}},
		"repeated": {[]string{line(0), line(1), line(2), line(1), line(2), line(3)}, []string{
			"repeated: records 1 to 2 of a, in its file 1 (in/y, from record 1)",
			"6 records for 4 that were written",
		}},
		"out of order": {[]string{line(0), line(2), line(1), line(3)}, []string{
			"out of order: records 1 to 1 of a, in its file 1 (in/y, from record 1)",
		}},
		"torn": {[]string{line(0), line(1), line(2), strings.TrimSuffix(line(3), ".")}, []string{
			"lost: records 3 to 3 of a, in its file 1 (in/y, from record 1)",
			`damaged: a line of 9 bytes: "a 1 3 xxx"`,
		}},
		"never written": {[]string{line(0), line(1), line(2), line(3), line(4)}, []string{"5 records for 4 that were written"}},
	} {
		t.Run(name, func(t *testing.T) {
			got := newTally()
			for _, line := range c.lines {
				got.add(line)
			}
			expect.Equal(t, got.faults(written), c.want)
		})
	}
}

func TestPipePausesAtItsOffsets(t *testing.T) {
	var got strings.Builder
	pipe := &pausingPipe{to: &got, pause: func() { got.WriteByte('|') }, offsets: []int{1, 3, 5, 5}}
	for _, data := range []string{"abc", "defg", "h"} {
		n, err := pipe.Write([]byte(data))
		expect.NoError(t, err)
		expect.Equal(t, n, len(data))
	}
	expect.Equal(t, got.String(), "a|bc|de||fgh")
}
