package filesource_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/filesource"
)

func TestRemovalSurvivesAnUnseenWriter(t *testing.T) {
	needLinux(t)
	for _, move := range []bool{false, true} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint("move ", move, ", restart ", restart), func(t *testing.T) {
				in := newInbox(t)
				in.input.NoEvents, in.input.Stall = true, 2*time.Second
				in.input.After = filesource.After{Delete: true, Delay: -1}
				if move {
					in.input.After = filesource.After{MoveTo: in.path("done"), Delay: -1}
				}
				writer := in.open("a")
				_, err := writer.WriteString("1\n")
				in.must(err)
				in.watch()
				in.until("removal", func() bool { return !in.exists("a") })
				if restart {
					in.stop()
				}
				in.write("a", "next\n")
				_, err = writer.WriteString("2\n")
				in.must(err)
				if restart {
					in.watch()
				}
				in.expectFinally("1", "2", "next")
				in.expectRejects()
			})
		}
	}
}

func TestQuarantineEnds(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.input.NoEvents, in.input.Settle, in.input.Stall = true, 50*time.Millisecond, 50*time.Millisecond
	in.input.After, in.input.KeepReceipts = filesource.After{Delete: true, Delay: -1}, time.Millisecond
	in.watch()
	in.write("a", "1\n")
	in.expect("1")
	in.until("an empty folder and ledger", func() bool {
		left, err := os.ReadDir(in.dir)
		return err == nil && len(left) == 0 && len(in.receipts()) == 0
	})
	in.expectFinally("1")
}

func TestRunWithoutStateOutlastsAnUnseenWriter(t *testing.T) {
	in := newInbox(t)
	in.input.NoEvents, in.input.Stall, in.input.After.Delete = true, 500*time.Millisecond, true
	began := time.Now()
	in.write("a", "1\n")
	_, err := in.read()
	in.must(err)
	left, _ := os.ReadDir(in.dir)
	if took := time.Since(began); len(left) > 0 || took < in.input.Stall-20*time.Millisecond { // a file's times are coarse
		t.Errorf("left %v after %v", left, took)
	}
}
