package terminal

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"go.uber.org/zap"
)

const hostile = "a\x1b[2J\r\u009b\u202e\xffé"

func TestVisibleEscapesOnlyWhatATerminalWouldObey(t *testing.T) {
	if got, want := Visible(hostile+"\n\\\uFFFD"), `a\x1b[2J\r\u009b\u202e\xffé\n\`+"\uFFFD"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestErrorsKeepTheirLines(t *testing.T) {
	var out strings.Builder
	(&Console{out: &out}).Fail(errors.New("bad\x1b:\n  a >\n    ^"))
	if want := "streamer: bad\\x1b:\n  a >\n    ^\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestALogEntryIsOneHarmlessLine(t *testing.T) {
	for _, asJSON := range []bool{false, true} {
		var out strings.Builder
		log := (&Console{out: &out}).Logger("warn", asJSON)
		log.Info("left out")
		log.Warn(hostile+"\n", zap.String("path", hostile))
		line, _ := strings.CutSuffix(out.String(), "\n")
		if line == "" || strings.ContainsFunc(line, isControl) || strings.Contains(line, "left out") {
			t.Errorf("the log is %q", line)
		}
		var entry struct{ Path string }
		if err := json.Unmarshal([]byte(line), &entry); asJSON && (err != nil || entry.Path != strings.ToValidUTF8(hostile, "\uFFFD")) {
			t.Errorf("%q reads as %q, %v", line, entry.Path, err)
		}
	}
}
