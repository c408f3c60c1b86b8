package fs_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// With a store, each run reads only what is new.
func ExampleRead() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := checkpoint.Open(filepath.Join(dir, "state"))
	if err != nil {
		panic(err)
	}
	defer store.Close()

	for _, content := range []string{"one\ntwo\n", "one\ntwo\nthree\n"} {
		if err := os.WriteFile(filepath.Join(dir, "app.log"), []byte(content), 0o666); err != nil {
			panic(err)
		}
		var lines []string
		p := flow.New(flow.Options{Store: store})
		operators.ToSlice(fs.Read(p, codec.Lines(), filepath.Join(dir, "*.log")), &lines)
		if err := p.Run(context.Background()); err != nil {
			panic(err)
		}
		fmt.Println(lines)
	}
	// Output:
	// [one two]
	// [three]
}
