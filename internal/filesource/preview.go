package filesource

import (
	"context"
	"fmt"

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
	// Table says that it is a whole table, which has TableFiles files.
	Table      bool
	TableFiles int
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
	for _, r := range finder.Roots {
		if r.Table != nil {
			found, err := describeTable(ctx, r)
			if err != nil {
				return nil, fmt.Errorf("input %s: %w", r.Typed, err)
			}
			all = append(all, found)
		}
	}
	for _, f := range listing.Files {
		if !f.AwaitsMarker {
			all = append(all, Found{Path: f.Path, Name: f.Root.Name(f.Path), Size: f.Size})
		}
	}
	return all, nil
}

func describeTable(ctx context.Context, r *discover.Root) (Found, error) {
	var files []discover.TableFile
	err := r.Table.Retry(ctx, func(ctx context.Context) (err error) {
		if _, err = r.Table.Load(ctx); err == nil {
			files, err = r.Table.Files(ctx)
		}
		return err
	})
	found := Found{Path: r.Base, Name: r.Typed, Table: true, TableFiles: len(files)}
	for _, f := range files {
		found.Size += f.Size
	}
	return found, err
}
