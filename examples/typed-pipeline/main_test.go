package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAStreakOutlastsARestart(t *testing.T) {
	input, output := t.TempDir(), t.TempDir()
	if err := os.CopyFS(input, os.DirFS("readings")); err != nil {
		t.Fatal(err)
	}
	alarms := func() string {
		var all strings.Builder
		parts, _ := filepath.Glob(filepath.Join(output, "alarms", "part-*"))
		for _, part := range parts {
			content, _ := os.ReadFile(part)
			all.Write(content)
		}
		return all.String()
	}
	runUntil := func(want string) {
		t.Helper()
		ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
		defer stop()
		go func() {
			for ctx.Err() == nil && len(alarms()) < len(want) {
				time.Sleep(10 * time.Millisecond)
			}
			stop()
		}()
		if err := watch(ctx, input, output); err != nil {
			t.Fatal(err)
		}
		if got := alarms(); got != want {
			t.Fatalf("the alarms are\n%swant\n%s", got, want)
		}
	}

	const first = `{"at":"2024-05-07T10:15:00Z","sensor":"freezer-1","celsius":-11.4}` + "\n"
	runUntil(first)
	later := "at,sensor,celsius\n2024-05-07T10:25:00Z,freezer-1,-9\n2024-05-07T10:25:00Z,freezer-2,-12.5\n"
	if err := os.WriteFile(filepath.Join(input, "later.csv"), []byte(later), 0o666); err != nil {
		t.Fatal(err)
	}
	runUntil(first + `{"at":"2024-05-07T10:25:00Z","sensor":"freezer-2","celsius":-12.5}` + "\n")
}
