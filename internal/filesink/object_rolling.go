package filesink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// The metadata that holds a lane's progress.
const (
	begunField = "streamer-begun"
	lastField  = "streamer-last"
)

// A laneObject is the claimRecord among objects: the empty object
// .streamer-STATE-OUTPUT-LANE, with the lane's progress in its metadata.
type laneObject struct {
	*run
	object string
}

func newLaneObject(r *run) laneObject {
	return laneObject{r, r.path(claimName(r.owner, r.stage.StateID()) + "-" + strconv.Itoa(r.owner.Lane))}
}

func (l laneObject) read(ctx context.Context) (progress, error) {
	object, err := l.store.head(ctx, l.object)
	begun, _ := strconv.ParseUint(object.Metadata[begunField], 10, 64) // one made by hand has none
	return progress{begun: begun, last: object.Metadata[lastField]}, err
}

// create writes lane 0's record twice, to learn whether the store heeds conditions.
func (l laneObject) create(ctx context.Context) error {
	put := func() error { return l.store.put(ctx, l.object, bodyOf(nil), filestore.PutOptions{}) }
	switch err := put(); {
	case errors.Is(err, filestore.ErrChanged):
	case err != nil:
		return err
	case l.owner.Lane == 0 && put() == nil:
		l.stage.Log().Warn("this server ignores conditional writes: it cannot keep another writer from replacing a part")
	}
	return nil
}

func (l laneObject) update(ctx context.Context, _, to progress) error {
	metadata := map[string]string{begunField: strconv.FormatUint(to.begun, 10), lastField: to.last}
	return l.store.put(ctx, l.object, bodyOf(nil), filestore.PutOptions{Replaces: filestore.AnyTag, Metadata: metadata})
}

func (l laneObject) remove(ctx context.Context) error {
	return l.store.quick().deleteObject(ctx, l.object, "")
}

// missing ignores pending parts, since those are kept in the state.
func (l laneObject) missing(_, disposable bool) error {
	if disposable {
		return nil
	}
	return option.Errorf("this state has written to it, and %s is now missing: use a new --state to write everything again, "+
		"or put an empty object there to go on with new records only", l.object)
}

// siblings learns of a folder from the files in it.
func (l laneObject) siblings(ctx context.Context, prefix string, visit func(string, bool) bool) error {
	listing := filestore.ListOptions{Folder: l.root, Prefix: prefix, Enter: func(folder string) bool {
		first, _, _ := strings.Cut(strings.TrimPrefix(folder, l.root+"/"), "/")
		return isPartition(first) || first == DeltaLog || strings.HasPrefix(first, hiddenPrefix)
	}}
	return l.store.list(ctx, listing, func(name string, _ filestore.Info) bool {
		first, _, isFolder := strings.Cut(name, "/")
		return visit(first, isFolder)
	})
}

// An objectPublisher keeps parts in the state, and shows each by writing it where no object is.
type objectPublisher struct{ *objects }

func (p objectPublisher) Sweep(ctx context.Context, keep []partRef[spooledObject], untouched bool) error {
	uploaded := map[string]bool{}
	var segments []spool.Segment
	for _, part := range keep {
		uploaded[part.Name] = len(part.Ref.Receipts) > 0
		segments = append(segments, part.Ref.Spool...)
	}
	if p.owner.Epoch > 1 && !untouched {
		p.uploads.abortStrays(ctx, p.root+"/", func(path string) bool {
			name := strings.TrimPrefix(path, p.root+"/")
			part, ok := parsePartName(name)
			return ok && part.owner == p.owner.ID && part.lane == p.owner.Lane && !uploaded[name]
		})
	}
	return p.spools.Sweep(ctx, segments...)
}

// Prepare leaves the uploads of deferred parts to the run that will publish them.
func (p objectPublisher) Prepare(ctx context.Context, commit commit[spooledObject]) error {
	if commit.deferred {
		for _, part := range commit.Parts {
			p.uploads.forget(p.path(part.Name))
		}
	}
	return p.objects.Prepare(ctx, commit)
}

func (p objectPublisher) Show(ctx context.Context, commit commit[spooledObject], repeated bool) error {
	folders := map[string][]partRef[spooledObject]{}
	for _, part := range commit.Parts {
		folders[path.Dir(part.Name)] = append(folders[path.Dir(part.Name)], part)
	}
	return forEach(ctx, parallelRequests, slices.Collect(maps.Values(folders)), func(ctx context.Context, parts []partRef[spooledObject]) error {
		for _, part := range parts {
			if err := p.showOnce(ctx, part, repeated); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p objectPublisher) showOnce(ctx context.Context, part partRef[spooledObject], repeated bool) error {
	if repeated {
		if shown, err := p.hasToken(ctx, p.path(part.Name), part.Ref.Token); shown || err != nil {
			return err
		}
	}
	err := p.showPart(ctx, part, "")
	if errors.Is(err, errTaken) {
		return fmt.Errorf("%w, though this state has yet to publish it: move it away, then run again", err)
	}
	return err
}

func (objectPublisher) Token(ref spooledObject) string { return ref.Token }

func (p objectPublisher) Release(ctx context.Context, parts []partRef[spooledObject]) error {
	return forEach(ctx, parallelRequests, parts, func(ctx context.Context, part partRef[spooledObject]) error {
		return p.spools.Release(ctx, slices.Concat(part.Ref.Spool, part.Ref.Spent)...)
	})
}

func (p objectPublisher) WriteSuccess(ctx context.Context, manifest []byte) error {
	return p.store.put(ctx, p.path(Success), bodyOf(manifest), filestore.PutOptions{Replaces: filestore.AnyTag, Metadata: withToken(p.owner.ID)})
}

func (p objectPublisher) Close() (context.Context, context.CancelFunc) { return p.cleanUp() }
