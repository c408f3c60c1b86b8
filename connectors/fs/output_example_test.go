package fs_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
)

func ExampleTo() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	p := flow.New(flow.Options{})
	lines := flowtest.Rounds[string]{Items: [][]string{{"one", "two"}}}.Read(p)
	fs.Write(lines, codec.Lines(), "-")
	fs.To(lines, codec.Lines(), fs.Output{Path: filepath.Join(dir, "out"), Compress: fs.Gzip})
	if err := p.Run(context.Background()); err != nil {
		panic(err)
	}

	files, _ := os.ReadDir(filepath.Join(dir, "out"))
	for _, file := range files {
		fmt.Println(file.Name())
	}
	// Output:
	// one
	// two
	// _SUCCESS
	// part-00000.txt.gz
}
