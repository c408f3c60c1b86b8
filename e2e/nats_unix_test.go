//go:build unix

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestFrozenProcessIsFencedFromStateInNATS(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	feed := newNATSFeed(t, url, 1, true)
	args := []string{"run", "inbox", "-o", url + "/out", "--state", url + "/state"}
	stale := feed.start(args...)
	feed.dropMidway()
	expect.NoError(t, stale.cmd.Process.Signal(syscall.SIGSTOP))

	successor := feed.start(args...)
	feed.dropMidway()
	time.Sleep(natsOutage)
	expect.NoError(t, stale.cmd.Process.Signal(syscall.SIGCONT))
	stale.exits(1)
	stale.logs("taken this state over")
	equalLines(t, "the stream", feed.delivered(successor), feed.want)
	equalLines(t, "the local state", feed.lines(".streamer/*/*"), nil)
}
