//go:build unix

package filesource_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/packtest"
)

// TestManyFilesFewDescriptors changes the process's limit, so it runs alone.
func TestManyFilesFewDescriptors(t *testing.T) {
	in := &inbox{T: t, dir: t.TempDir()}
	const count = 5000
	for i := range count {
		if i%10 == 0 {
			in.write(fmt.Sprint(i%500, "/", i, ".gz"), packtest.Gzip("line\n"))
		} else {
			in.write(fmt.Sprint(i%500, "/", i), "line\n")
		}
	}
	var usual syscall.Rlimit
	in.must(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	in.must(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: usual.Max}))
	defer func() { in.must(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }()
	in.decoder, in.input = codec.Lines(), filesource.Input{Paths: []string{in.dir}, GiveUp: 1}
	if got, err := in.read(); err != nil || len(got) != count {
		t.Fatalf("%d lines, %v", len(got), err)
	}
}

func TestNamedPipe(t *testing.T) {
	in := newInbox(t)
	in.write("a", "a\n")
	in.must(syscall.Mkfifo(in.path("pipe"), 0o600))
	got, err := in.read()
	in.must(err)
	equal(t, got, []string{"a"})

	in.input.Paths = []string{in.path("pipe")}
	go in.append("pipe", "piped")
	got, err = in.read()
	in.must(err)
	equal(t, got, []string{"piped"})
}
