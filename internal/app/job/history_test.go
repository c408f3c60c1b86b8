package job

import (
	"testing"
	"time"

	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestAFileIsHiddenEvenIfTwoBarriersPassInOneMillisecond(t *testing.T) {
	totals := func(written int64) Totals {
		return Totals{Stages: []StageStatus{{Role: Output, Output: &OutputStatus{Written: written}}}}
	}
	began := time.UnixMilli(1000).Add(900 * time.Microsecond)
	h := history{saved: totals(0), barrier: began.Add(-500 * time.Microsecond)}
	h.prepared(totals(2), began)
	expect.Equal(t, h.saved.Hides(filesource.Receipt{Status: "done", Committed: time.UnixMilli(1000)}), true)
	expect.Equal(t, h.saved.Hides(filesource.Receipt{Status: "done", Committed: time.UnixMilli(999)}), false)
}
