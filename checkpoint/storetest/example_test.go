package storetest_test

import (
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/checkpoint/storetest"
)

func TestLocalStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		dir := t.TempDir()
		return func() (checkpoint.Store, error) { return checkpoint.Open(dir) }
	})
}

// Each test of the suite asks for a new state, and then opens it several times.
func ExampleRun() {
	_ = func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) storetest.Opener {
			dir := t.TempDir()
			return func() (checkpoint.Store, error) { return checkpoint.Open(dir) }
		})
	}
}
