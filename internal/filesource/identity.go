package filesource

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
	"github.com/streamer/streamer/internal/localfs"
)

// newStage adds the stage of a file source. It finds its ledger by its name, else
// by its paths as they were written, else by the files that a ledger records.
func newStage[T any](p *flow.Pipeline, input Input) *flow.Stage {
	var paths, globs []string
	for _, list := range input.Paths {
		for _, item := range discover.SplitCommas(filepath.ToSlash(list)) {
			if item != discover.Stdin {
				paths, globs = append(paths, path.Clean(item)), append(globs, path.Join(ledgerPath(item), "**"))
			}
		}
	}
	recognize := func(ctx context.Context, saved flow.SavedState) (int, error) {
		found := errors.New("found")
		err := ledger.Scan(ctx, p.Store(), saved.Table, func(e *ledger.Entry) error {
			if slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path.Clean(e.Path())) }) {
				return found
			}
			return nil
		})
		if errors.Is(err, found) {
			return 1, nil
		}
		return 0, err
	}
	shape := fmt.Sprint(reflect.TypeFor[T](), input.Exclude)
	return p.StageFor(flow.Identity{Kind: stageID, Name: input.Name, Locations: paths, Shape: shape, Recognize: recognize})
}

// ledgerPath returns a local path as a ledger has it, and any other path as it is.
func ledgerPath(typed string) string {
	if absolute, local := new(localfs.FS).Resolve(typed); local {
		return absolute
	}
	return typed
}
