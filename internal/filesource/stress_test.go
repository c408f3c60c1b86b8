package filesource_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/packtest"
)

// TestRotationThroughCrashes rotates a busy log in every way, while the pipeline
// that watches it keeps crashing.
func TestRotationThroughCrashes(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			in := newInbox(t)
			ctx, cancel := context.WithCancel(t.Context())
			ended := make(chan struct{})
			in.stop = func() { cancel(); <-ended }
			go func() {
				defer close(ended)
				input, random := in.input, rand.New(rand.NewPCG(seed, 1))
				input.Watch = true
				for ctx.Err() == nil {
					in.state.CrashAt(1 + random.IntN(30))
					if err := in.state.Run(ctx, flow.Options{}, in.build(input)); err != nil && !errors.Is(err, flowtest.ErrCrash) {
						t.Error(err)
					}
				}
				in.state.CrashAt(0)
			}()

			var want []string
			random := rand.New(rand.NewPCG(seed, 2))
			log := func() {
				for range 1 + random.IntN(8) {
					lines := numbered("line", len(want), len(want)+1+random.IntN(200))
					in.append("app.log", text(lines))
					want = append(want, lines...)
					time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond) // varies what each look finds
				}
			}
			content := func(name string) string {
				data, err := os.ReadFile(in.path(name))
				in.must(err)
				return string(data)
			}
			for generation := range 20 {
				log()
				for n := generation; n > 0; n-- {
					for _, suffix := range []string{"", ".gz"} {
						if name := fmt.Sprint("app.log.", n, suffix); in.exists(name) {
							in.rename(name, fmt.Sprint("app.log.", n+1, suffix))
						}
					}
				}
				if random.IntN(2) == 0 {
					in.rename("app.log", "app.log.1")
				} else {
					in.write("app.log.1", content("app.log"))
					in.must(os.Truncate(in.path("app.log"), 0))
				}
				log()
				if random.IntN(2) == 0 {
					in.write("app.log.1.gz", packtest.Gzip(content("app.log.1")))
					in.must(os.Remove(in.path("app.log.1")))
				}
			}
			in.expectFinally(want...)
			in.expectRejects()
		})
	}
}
