package main

import (
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestShortSoak(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("open files cannot be rotated here")
	}
	plan{seed: 1, kills: 30, calm: time.Second, rotation: time.Second}.run(t)
}

func TestTallyFindsEachFault(t *testing.T) {
	line := func(number int) string { return record{"a", 0, number}.String() }
	for want, lines := range map[string][]string{
		"lost":         {line(0)},
		"repeated":     {line(0), line(1), line(1)},
		"out of order": {line(1), line(0)},
		"damaged":      {line(0), strings.TrimSuffix(line(1), ".")},
		"3 records":    {line(0), line(1), line(2)},
	} {
		got := newTally()
		for _, line := range lines {
			got.add(line)
		}
		if faults := got.verdict(map[string]int{"a": 2}); len(faults) == 0 || !strings.HasPrefix(faults[0], want) {
			t.Errorf("got %q, want %s", faults, want)
		}
	}
}
