package filesink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
)

// markerPrefix starts the name of the empty object that an atomic run keeps while it
// publishes. The run's identity follows.
const markerPrefix = hiddenPrefix + "run-"

var errOvertaken = errors.New("another run has written it meanwhile, or is writing it: name another output, or run one at a time")

// atomicObjects is the destination of an atomic pipeline that writes a folder of
// objects. They cannot appear in one step, so the Success file, written last, decides.
//
// A run's marker says that its parts are unfinished, so that a later run may remove
// them. As the first may still be alive, the later one takes the token off that marker
// and then looks for the Success file, while the first writes the Success file and
// then looks at its marker. At least one of them sees the other, and backs off.
type atomicObjects struct {
	atomicBase
	// previous is the Success file that was there at the start. Its tag is empty if there was none.
	previous struct {
		tag      string
		content  []byte
		manifest Manifest
	}
}

func (a *atomicObjects) Open(ctx context.Context, _ history) error {
	if a.Overwrite {
		if err := cmp.Or(a.checkInputs(a.root), a.readPrevious(ctx)); err != nil {
			return err
		}
	}
	found, err := a.takeInventory(ctx)
	switch {
	case err != nil:
		return err
	case strings.HasPrefix(found.foreign, DeltaLog+"/"):
		return errIsTable
	case found.foreign != "" && a.Overwrite:
		return option.Errorf("--overwrite replaces only what a replay wrote, and it holds %q: remove that, or name another output", found.foreign)
	case found.foreign != "":
		return fmt.Errorf("it is not empty (%q): name another output, or empty it", found.foreign)
	case !a.Overwrite && (found.success != nil || len(found.old) > 0):
		return option.Error("it holds earlier output: use --overwrite, or name another output")
	}
	return nil
}

func (a *atomicObjects) readPrevious(ctx context.Context) error {
	content, tag, err := a.store.readFile(ctx, a.path(Success))
	if err != nil {
		return ignoreMissing(err)
	}
	manifest, ours := ParseManifest(content)
	if !ours {
		return option.Errorf("--overwrite replaces only what a replay wrote, and its %s is another program's: empty it, or name another output", Success)
	}
	a.previous.tag, a.previous.content, a.previous.manifest = tag, content, manifest
	return nil
}

func (a *atomicObjects) Publish(ctx context.Context, commit commit[spooledObject]) error {
	replace := a.replace
	if len(commit.Parts) == 0 && a.OmitEmpty {
		replace = a.replaceWithNothing
	}
	obsolete, err := replace(ctx, commit)
	if err != nil {
		return err
	}
	a.uploads.abortStrays(ctx, a.root+"/", func(path string) bool {
		part, ok := parsePartName(strings.TrimPrefix(path, a.root+"/"))
		return ok && part.atomic
	})
	// The output is complete, so a request to stop comes too late.
	return a.deleteAll(context.WithoutCancel(ctx), a.store, obsolete)
}

// replaceWithNothing removes the Success file, and returns the names that are then obsolete.
func (a *atomicObjects) replaceWithNothing(ctx context.Context, _ commit[spooledObject]) (obsolete []string, err error) {
	obsolete, err = a.clearUnfinished(ctx)
	if err != nil || a.previous.tag == "" {
		return obsolete, err
	}
	return obsolete, a.store.deleteObject(ctx, a.path(Success), a.previous.tag)
}

// replace shows the parts and then the Success file, and returns the names that are then obsolete.
func (a *atomicObjects) replace(ctx context.Context, commit commit[spooledObject]) (obsolete []string, err error) {
	marking := filestore.PutOptions{Replaces: filestore.AnyTag, Metadata: withToken(a.owner.ID)}
	if err := a.store.put(ctx, a.path(a.marker()), bodyOf(nil), marking); err != nil {
		return nil, err
	}
	obsolete, err = a.clearUnfinished(ctx)
	if err != nil {
		a.withdraw(ctx, nil, true)
		return nil, err
	}
	err = forEach(ctx, parallelRequests, commit.Parts, func(ctx context.Context, part partRef[spooledObject]) error {
		return a.showPart(ctx, part, "")
	})
	if err != nil {
		a.withdraw(ctx, commit.Parts, false) // a write that was cut off may yet arrive
		return nil, err
	}
	mayExist := false
	err = a.checkMarker(ctx)
	if err == nil {
		mayExist, err = a.writeSuccess(context.WithoutCancel(ctx), commit.manifest())
	}
	if err != nil && !mayExist {
		a.withdraw(ctx, commit.Parts, true)
	}
	return append(obsolete, a.marker()), err
}

func (a *atomicObjects) marker() string { return markerPrefix + a.owner.ID }

// checkMarker fails if another run has taken this one for dead.
func (a *atomicObjects) checkMarker(ctx context.Context) error {
	ours, err := a.hasToken(ctx, a.path(a.marker()), a.owner.ID)
	if err == nil && !ours {
		return errOvertaken
	}
	return err
}

// writeSuccess reports, if it fails, whether this run's Success file may be there all the same.
func (a *atomicObjects) writeSuccess(ctx context.Context, manifest []byte) (mayExist bool, err error) {
	options := filestore.PutOptions{Replaces: a.previous.tag, Metadata: withToken(a.owner.ID)}
	failure := a.store.put(ctx, a.path(Success), bodyOf(manifest), options)
	switch err := a.confirm(ctx, a.path(Success), a.owner.ID, failure); {
	case errors.Is(err, errTaken):
		return false, errOvertaken
	case err != nil:
		return true, err
	}
	err = a.checkMarker(ctx)
	if errors.Is(err, errOvertaken) {
		return a.restoreSuccess(ctx) != nil, err
	}
	return true, err
}

// restoreSuccess takes back this run's Success file.
func (a *atomicObjects) restoreSuccess(ctx context.Context) error {
	object, err := a.store.head(ctx, a.path(Success))
	switch {
	case err != nil || object.Metadata[tokenField] != a.owner.ID:
		return ignoreMissing(err)
	case a.previous.content == nil:
		return a.store.deleteObject(ctx, a.path(Success), object.Tag)
	}
	return a.store.put(ctx, a.path(Success), bodyOf(a.previous.content), filestore.PutOptions{Replaces: object.Tag})
}

// withdraw removes the parts of a run that failed. If it cannot, the marker stays for the next run.
func (a *atomicObjects) withdraw(ctx context.Context, shown []partRef[spooledObject], andMarker bool) {
	ctx, cancel := a.store.cleanupContext(ctx, 0)
	defer cancel()
	names := make([]string, len(shown))
	for i, part := range shown {
		names[i] = part.Name
	}
	if store := a.store.quick(); a.deleteAll(ctx, store, names) == nil && andMarker {
		_ = store.deleteObject(ctx, a.path(a.marker()), "")
	}
}

func (a *atomicObjects) deleteAll(ctx context.Context, store connection, names []string) error {
	return forEach(ctx, parallelRequests, names, func(ctx context.Context, name string) error {
		return store.deleteObject(ctx, a.path(name), "")
	})
}
