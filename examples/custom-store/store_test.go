package memstore_test

import (
	"bytes"
	"context"
	"fmt"
	"go/build"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/filestore/filestoretest"
	"github.com/streamer/streamer/connectors/fs"
	memstore "github.com/streamer/streamer/examples/custom-store"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

func TestReading(t *testing.T) {
	store := new(memstore.Store)
	filestoretest.TestReading(t, store, "mem://test", func(path string, content []byte) error {
		body := filestore.Body{Size: int64(len(content)), Open: func() io.ReadCloser { return io.NopCloser(bytes.NewReader(content)) }}
		return store.Put(t.Context(), path, body, filestore.PutOptions{Replaces: filestore.AnyTag})
	})
}

func TestWriting(t *testing.T) { filestoretest.TestWriting(t, new(memstore.Store), "mem://test") }

func TestImportsOnlyPublicPackages(t *testing.T) {
	found, err := build.ImportDir(".", 0)
	imports := slices.Concat(found.Imports, found.XTestImports)
	if err != nil || slices.ContainsFunc(imports, func(path string) bool { return strings.Contains(path, "/internal/") }) {
		t.Errorf("got the imports %q, %v", imports, err)
	}
}

func Example() {
	ctx, store := context.Background(), new(memstore.Store)

	writing := flow.New(flow.Options{})
	words := operators.FromSlice(writing, []string{"one", "two"})
	fs.To(words, codec.Lines(), fs.Output{Path: "mem://demo/words/", Store: store, Compress: fs.Gzip})
	if err := writing.Run(ctx); err != nil {
		panic(err)
	}

	input := fs.Input{Paths: []string{"mem://demo/words/"}, Stores: []filestore.Store{store}}
	fmt.Println(operators.Collect(ctx, fs.From(flow.New(flow.Options{}), codec.Lines(), input)))
	// Output: [one two] <nil>
}
