// Command streamer reads files, objects, tables and NATS messages, runs their records
// through a pipeline of steps, and commits the results exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"
	_ "time/tzdata" // time zones must work where none are installed

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	_ "github.com/streamer/streamer/internal/app/gcdelay" // for a quick start
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
)

// The exit codes.
const (
	exitDone = iota
	exitFailed
	exitRefused
)

// slowStop is how long a stop may take before it needs explaining.
const slowStop = time.Second

func main() {
	console := terminal.NewConsole(os.Stderr)
	os.Exit(exitCode(console, flow.Guard(func() error { return execute(console) })))
}

func execute(console *terminal.Console) error {
	if path := os.Getenv("STREAMER_CPU_PROFILE"); path != "" {
		file, err := os.Create(path)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return job.Refuse(fmt.Errorf("STREAMER_CPU_PROFILE: %w", err))
		}
		defer pprof.StopCPUProfile()
	}
	// A closed pipe is then an error from the write, which lets other outputs clean up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	context.AfterFunc(ctx, func() {
		release() // a second signal ends the process at once
		time.Sleep(slowStop)
		if console.IsTerminal() {
			console.Say("waiting for the outputs; Ctrl-C again exits at once")
		}
	})
	return newRoot(console).ExecuteContext(ctx)
}

func exitCode(console *terminal.Console, err error) int {
	if err == nil || readerGone(err) {
		return exitDone
	}
	console.Fail(err)
	if _, ok := errors.AsType[job.Refusal](err); ok {
		return exitRefused
	}
	return exitFailed
}

// readerGone reports whether the reader of standard output has closed it, as head does.
func readerGone(err error) bool {
	write, ok := errors.AsType[*os.PathError](err)
	return ok && write.Path == os.Stdout.Name() && errors.Is(write, fs.ErrClosedPipe)
}
