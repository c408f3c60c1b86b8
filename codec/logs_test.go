package codec_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestLogReadsStructs(t *testing.T) {
	type message struct {
		Time time.Time
		App  string
		PID  *int
	}
	path, written := filepath.Join(t.TempDir(), "syslog"), time.Date(2021, time.January, 1, 0, 0, 0, 0, time.UTC)
	expect.NoError(t, os.WriteFile(path, []byte("Dec 31 23:59:58 web1 cron[12]: tick\n\nno syslog\n"), 0o666))
	expect.NoError(t, os.Chtimes(path, written, written))
	var (
		messages flowtest.Recorder[message]
		rejects  flowtest.Recorder[flow.Reject]
	)
	p := flow.New(flow.Options{})
	messages.Record(fs.Read(p, codec.Log[message](codec.Syslog, codec.Options{Zone: time.FixedZone("", 3600)}), path))
	rejects.Record(p.Rejects())
	expect.NoError(t, p.Run(t.Context()))
	got := messages.Items()
	if len(got) != 1 || !got[0].Time.Equal(written.Add(-time.Hour-2*time.Second)) || got[0].App != "cron" || *got[0].PID != 12 {
		t.Errorf("got %+v", got)
	}
	if bad := rejects.Items(); len(bad) != 1 || bad[0].Line != 3 {
		t.Errorf("the rejects are %v", bad)
	}
}

func TestContainerLinesAreJoinedAcrossRestartsAndRotations(t *testing.T) {
	const at = "2024-05-07T10:00:00Z "
	dir, state := t.TempDir(), flowtest.State{Dir: t.TempDir()}
	var lines flowtest.Recorder[codec.ContainerLine]
	replay := func() {
		expect.NoError(t, state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
			input := fs.Input{Paths: []string{dir}, OldestFirst: true}
			lines.Record(codec.JoinContainerLines(fs.From(p, codec.Log[codec.ContainerLine](codec.CRI), input)))
		}))
	}
	write := func(name, content string) {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	first := at + "stdout P a\n" + at + "stderr F error\n"
	write("0.log", first)
	write("1.log", at+"stdout F other\n")
	replay()
	write("0.log", first+at+"stdout P b\n")
	expect.NoError(t, os.Rename(filepath.Join(dir, "0.log"), filepath.Join(dir, "0.log.20240507-100000")))
	write("0.log", at+"stdout F c\n")
	replay()
	replay()
	var got []string
	for _, line := range lines.Items() {
		got = append(got, line.Line)
	}
	if want := []string{"error", "other", "abc"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
