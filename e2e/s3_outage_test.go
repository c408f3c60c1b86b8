package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestFrozenS3ShowsAsUnreadyAndDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"input", "output"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			server := s3test.Fake(t)
			w, bucket := s3Workdir(t, server.Server), server.Bucket()
			w.write("in/.keep", "")
			args := map[string][]string{"input": {bucket, "--poll", "100ms", "-o", "out/"}, "output": {"in/", "-o", bucket + "/out/"}}[side]
			daemon := w.start(append([]string{"run", "--http", "0"}, args...)...)
			daemon.logs("caught up")
			readiness := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(daemon.stderr.String()) + "/readyz"

			frozen := make(chan time.Time, 1) // when the first request went unanswered
			server.Inject(func(s3test.Request) s3test.Fault {
				select {
				case frozen <- time.Now():
				default:
				}
				return s3test.Fault{Freeze: true}
			})
			if side == "output" { // more chunks than are uploaded at once, so that the writer has to wait
				w.write("big.txt", strings.Repeat(strings.Repeat("x", 1023)+"\n", 100<<10))
				expect.NoError(t, os.Rename(w.path("big.txt"), w.path("in/big.txt")))
			}
			daemon.await("readiness to fail", func() bool {
				response, err := http.Get(readiness)
				expect.NoError(t, err)
				defer response.Body.Close()
				return response.StatusCode == http.StatusServiceUnavailable
			})
			if took := time.Since(<-frozen); took > 10*time.Second {
				t.Errorf("it was ready for %v", took)
			}

			stopped := time.Now()
			expect.NoError(t, daemon.cmd.Process.Signal(syscall.SIGTERM))
			daemon.exits(map[string]int{"input": 0, "output": 1}[side]) // the output's commit is unfinished
			if took := time.Since(stopped); took > 30*time.Second {
				t.Errorf("it took %v to stop", took)
			}
			if side == "output" {
				server.Inject(nil)
				w.run("replay", "in/", "-o", bucket+"/out/", "--state", ".streamer/default")
				if lines := len(server.Lines(bucket + "/out/")); lines != 100<<10 {
					t.Errorf("the next run left %d lines", lines)
				}
			}
		})
	}
}
