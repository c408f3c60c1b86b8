package main

import (
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/app/terminal"
)

func helpOf(t *testing.T, topic ...string) string {
	t.Helper()
	var text strings.Builder
	root := newRoot(terminal.NewConsole(os.Stderr))
	root.SetOut(&text)
	root.SetArgs(append([]string{"help"}, topic...))
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	for line := range strings.SplitSeq(text.String(), "\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("in the help of %q, this line is too wide: %s", topic, line)
		}
	}
	return text.String()
}

func TestHelpHasExamplesAndFitsTwoScreens(t *testing.T) {
	for _, command := range []string{"", "replay", "run", "check", "infer", "status", "redo", "sub"} {
		help := helpOf(t, strings.Fields(command)...)
		if lines := strings.Count(help, "\n"); lines > 2*24 || !strings.Contains(help, "\n  streamer "+command) {
			t.Errorf("the help of %q has %d lines:\n%s", command, lines, help)
		}
	}
}

func TestHelpFlagsHasEveryFlag(t *testing.T) {
	help := helpOf(t, "flags")
	for _, group := range spec.Groups() {
		for _, o := range group.Options {
			if !strings.Contains(help, "--"+o.Flag()+" ") || o.Choices() != nil && o.Arg() == "" {
				t.Errorf("--%s or its argument is missing", o.Flag())
			}
		}
	}
}
