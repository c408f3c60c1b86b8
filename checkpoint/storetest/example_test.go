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

// A store's test says how to open a new state, as often as the suite likes.
func ExampleRun() {
	_ = func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) storetest.Opener {
			dir := t.TempDir()
			return func() (checkpoint.Store, error) { return checkpoint.Open(dir) }
		})
	}
}
