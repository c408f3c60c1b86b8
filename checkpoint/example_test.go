package checkpoint_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/streamer/streamer/checkpoint"
)

// A store is usually just passed to flow.Options. What it saves outlives the process.
func ExampleOpen() {
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	ctx := context.Background()
	for range 2 {
		store, err := checkpoint.Open(dir)
		if err != nil {
			panic(err)
		}
		offset, _ := store.Get(ctx, "offsets", "a.log")
		fmt.Printf("epoch %d: %q\n", store.Owner().Epoch, offset)

		delta := checkpoint.Delta{}
		delta.Put("offsets", "a.log", []byte("4096"))
		if err := store.Save(ctx, delta); err != nil {
			panic(err)
		}
		store.Close()
	}
	// Output:
	// epoch 1: ""
	// epoch 2: "4096"
}
