package filesource_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/localfs"
)

// lateMarkers lists _SUCCESS after all other files.
type lateMarkers struct{ *localfs.FS }

func (l lateMarkers) List(ctx context.Context, options filestore.ListOptions, visit func(filestore.Info) error) error {
	var markers []filestore.Info
	err := l.FS.List(ctx, options, func(info filestore.Info) error {
		if strings.HasSuffix(info.Path, "/_SUCCESS") {
			markers = append(markers, info)
			return nil
		}
		return visit(info)
	})
	for _, info := range markers {
		_ = visit(info)
	}
	return err
}

func TestAssignerReportsFilesWhileItLists(t *testing.T) {
	in := newInbox(t)
	in.input.Stores = []filestore.Store{lateMarkers{new(localfs.FS)}}
	const count = 2100
	in.write("d/first", "")
	for i := range count - 1 {
		in.must(os.Link(in.path("d/first"), in.path(fmt.Sprint("d/part-", i))))
	}
	in.must(os.Symlink(in.path("d/first"), in.path("link")))
	list := func() (early, late []string, err error) {
		err = filesource.NewAssigner(in.input, zap.NewNop()).Run(t.Context(), func(found filesource.Findings) {
			for _, change := range found.Changes {
				if found.Partial {
					early = append(early, change.Path)
				} else {
					late = append(late, change.Path)
				}
			}
		})
		return early, late, err
	}

	early, late, err := list()
	if err != nil || len(early) < len(late) || len(early)+len(late) != count {
		t.Errorf("%d early files and %d late ones, %v", len(early), len(late), err)
	}

	in.write("d/_SUCCESS", `{"streamer": 1, "parts": [{"name": "part-7"}]}`)
	early, late, err = list()
	in.must(err)
	equal(t, slices.Sorted(slices.Values(append(early, late...))), []string{in.path("d/first"), in.path("d/part-7")})

	in.must(os.Remove(in.path("d/_SUCCESS")))
	in.must(os.Mkdir(in.path("d/_delta_log"), 0o777))
	if early, _, err = list(); len(early) > 0 || err == nil {
		t.Errorf("a table gave %d files and %v", len(early), err)
	}
}
