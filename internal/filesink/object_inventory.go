package filesink

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
)

// An inventory is what the folder of an atomic output holds, by names below it.
type inventory struct {
	success *filestore.Info
	markers []string // of other runs
	// unfinished are the parts of those runs that no Success file lists. All other
	// parts of atomic runs are old.
	unfinished, old []string
	foreign         string // one of the other files
}

func (a *atomicObjects) takeInventory(ctx context.Context) (found inventory, err error) {
	markers, parts := map[string]bool{}, map[string]bool{}
	err = a.store.list(ctx, filestore.ListOptions{Folder: a.root}, func(name string, info filestore.Info) bool {
		switch part, isPart := parsePartName(name); {
		case name == a.marker():
		case strings.HasPrefix(name, markerPrefix):
			markers[name] = true
		case name == Success:
			found.success = &info
		case isPart && part.atomic && len(part.owner) == len(a.owner.ID), a.previous.manifest.Lists(name):
			parts[name] = true
		case found.foreign == "":
			found.foreign = name
		}
		return true
	})
	found.markers = slices.Collect(maps.Keys(markers))
	for name := range parts {
		if part, _ := parsePartName(name); markers[markerPrefix+part.owner] && !a.previous.manifest.Lists(name) {
			found.unfinished = append(found.unfinished, name)
		} else {
			found.old = append(found.old, name)
		}
	}
	return found, err
}

// clearUnfinished removes what unfinished runs left, and returns the parts that this run replaces.
func (a *atomicObjects) clearUnfinished(ctx context.Context) (old []string, err error) {
	found, err := a.takeInventory(ctx)
	revoked := found.markers
	if err == nil && len(revoked) > 0 && a.unchanged(found) {
		err = forEach(ctx, parallelRequests, revoked, func(ctx context.Context, marker string) error {
			return a.store.put(ctx, a.path(marker), bodyOf(nil), filestore.PutOptions{Replaces: filestore.AnyTag})
		})
		if err == nil {
			found, err = a.takeInventory(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	newcomer := slices.ContainsFunc(found.markers, func(marker string) bool { return !slices.Contains(revoked, marker) })
	if newcomer || !a.unchanged(found) {
		return nil, errOvertaken
	}
	if err := a.deleteAll(ctx, a.store, found.unfinished); err != nil {
		return nil, err
	}
	return found.old, a.deleteAll(ctx, a.store, revoked)
}

// unchanged reports whether no run has finished since this one began.
func (a *atomicObjects) unchanged(found inventory) bool {
	if found.success != nil {
		return found.success.Tag == a.previous.tag
	}
	return a.previous.tag == "" && (len(found.old) == 0 || a.Overwrite)
}
