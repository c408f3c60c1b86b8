package filesource

import (
	"context"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// Found is a file that an input names.
type Found struct {
	// Path is canonical, and Name is the path as the user would write it.
	Path, Name string
	Size       int64
}

// Discover lists the files of an input that are ready, in reading order.
func Discover(ctx context.Context, input Input) ([]Found, error) {
	finder := input.finder(zap.NewNop(), new(flow.StageStats))
	if err := finder.Resolve(ctx); err != nil {
		return nil, err
	}
	listing, err := finder.List(ctx, discover.Scope{Complete: true}, func(filestore.Info) bool { return true })
	if err != nil {
		return nil, err
	}
	var all []Found
	for _, f := range listing.Files {
		if !f.AwaitsMarker {
			all = append(all, Found{f.Path, f.Root.Name(f.Path), f.Size})
		}
	}
	return all, nil
}
