package terminal

import (
	"os"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	// barDelay keeps the bar from flashing up when the work is quick.
	barDelay   = 500 * time.Millisecond
	barRefresh = 150 * time.Millisecond
)

// ShowProgress draws a bar on a terminal, once the work has lasted a while. The
// function returned removes it, and may be called more than once.
func (c *Console) ShowProgress(progress func() (done, left int64)) (remove func()) {
	if !c.terminal || os.Getenv("TERM") == "dumb" {
		return func() {}
	}
	stop, start := make(chan struct{}), time.Now()
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(barDelay):
			}
			// Input of unknown length gets no bar, as someone may be typing it.
			if _, left := progress(); left > 0 {
				c.drawBar(start, progress, stop)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stop)
		drawing.Wait()
	})
}

func (c *Console) drawBar(start time.Time, progress func() (done, left int64), stop <-chan struct{}) {
	bars := mpb.New(mpb.WithOutput(c.file), mpb.WithWidth(30), mpb.WithRefreshRate(barRefresh))
	bar := bars.AddBar(0, mpb.AppendDecorators(
		decor.Counters(decor.SizeB1024(0), "% .1f / % .1f  "),
		decor.NewAverageSpeed(decor.SizeB1024(0), "% .1f  ", start),
		decor.NewAverageETA(decor.ET_STYLE_GO, start, nil),
		decor.Name(" left"),
	))
	c.mu.Lock()
	c.out = bars
	c.mu.Unlock()
	for {
		done, left := progress()
		bar.SetTotal(done+left, false)
		bar.SetCurrent(done)
		select {
		case <-time.After(barRefresh):
		case <-stop:
			c.mu.Lock()
			defer c.mu.Unlock()
			bar.Abort(true)
			bars.Wait()
			c.out = c.file
			return
		}
	}
}
