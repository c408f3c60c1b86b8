package discover

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/connectors/filestore"
)

// maxLinks is how many symbolic links in a row are followed, as in Linux.
const maxLinks = 40

// outsidePaths holds, for each input file, the real paths of its rotations outside the input.
type outsidePaths struct {
	mu         sync.Mutex
	byOriginal map[string]map[string]string
}

func (o *outsidePaths) set(original string, targets map[string]string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byOriginal == nil {
		o.byOriginal = map[string]map[string]string{}
	}
	if len(targets) == 0 {
		delete(o.byOriginal, original)
	} else {
		o.byOriginal[original] = targets
	}
}

func (o *outsidePaths) target(path string) (string, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.byOriginal) == 0 {
		return "", false
	}
	target, ok := o.byOriginal[Original(path)][path]
	return target, ok
}

func (s *RetryingStore) statOutside(ctx context.Context, path, target string) (filestore.Info, error) {
	info, err := s.Store.Stat(ctx, target)
	info.Path, info.Target = path, target
	return info, err
}

// MayRotateOutside reports whether the rotations of a file can lie outside the input.
// Those of a plain file in a watched directory cannot.
func (r *Root) MayRotateOutside(path string) bool {
	if r.Mutable == nil || r.Remote() {
		return false
	}
	return r.pattern != "" || path == r.Base || linkTarget(path) != path
}

// RotationsOutside returns the files that are named like rotations of an input file,
// and that the input does not cover: those of app.log under the glob *.log, or those
// beside a link's target. Each gets a path as if it lay beside the input file, so that
// it is known as that file's rotation. Its Target is where it really is.
func (l *Listing) RotationsOutside(ctx context.Context, r *Root, original string) (files []File) {
	target := linkTarget(original)
	stems := []string{target}
	if target != original && Original(target) != target { // the link moves on from one dated file to the next
		stems = append(stems, Original(target))
	}
	targets := map[string]string{}
	for _, stem := range stems {
		for _, rotation := range l.rotationsOf(stem) {
			alias := rotation
			if target != original {
				alias = original + rotationMark(stem, rotation)
			}
			if rotation != target && Original(alias) == original && l.isOutside(r, rotation) {
				targets[alias] = rotation
			}
		}
	}
	r.outside.set(original, targets)
	for _, alias := range slices.Sorted(maps.Keys(targets)) {
		if info, err := r.statOutside(ctx, alias, targets[alias]); err == nil && info.Kind == filestore.File {
			files = append(files, File{Info: info, Root: r, Outside: true})
		}
	}
	return files
}

// rotationsOf returns the paths in a file's folder that derive from its name. Each
// folder is read once for each listing.
func (l *Listing) rotationsOf(original string) []string {
	folder, _ := filestore.Split(original)
	if l.rotations == nil {
		l.rotations = map[string]map[string][]string{}
	}
	if l.rotations[folder] == nil {
		l.rotations[folder] = map[string][]string{}
		entries, _ := os.ReadDir(folder + "/") // a folder that cannot be read offers no rotations
		for _, entry := range entries {
			path := filestore.Join(folder, entry.Name())
			if first := Original(path); first != path {
				l.rotations[folder][first] = append(l.rotations[folder][first], path)
			}
		}
	}
	return l.rotations[folder][original]
}

// rotationMark returns what a rotation adds to its original's name, as a suffix.
func rotationMark(original, rotation string) string {
	if mark, ok := strings.CutPrefix(rotation, original); ok {
		return mark
	}
	extension := path.Ext(original)
	mark := strings.TrimPrefix(Uncompressed(rotation), strings.TrimSuffix(original, extension))
	return strings.TrimSuffix(mark, extension) + Compression(rotation)
}

// isOutside reports whether a file is not input by itself, and not excluded either.
func (l *Listing) isOutside(r *Root, path string) bool {
	_, name := filestore.Split(path)
	return !isTemporary(path) && !(&filter{Rules: &l.Rules, root: r}).excludes(path, name) && !l.leadsToInput(r, path)
}

// leadsToInput reports whether a local path is that of an input file once its links are resolved.
func (l *Listing) leadsToInput(r *Root, path string) bool {
	direct := FollowLinks(path)
	return slices.ContainsFunc(l.Roots, func(other *Root) bool {
		if other.RetryingStore != r.RetryingStore {
			return false
		}
		base := FollowLinks(other.Base)
		rel, below := filestore.Below(base, direct)
		return base == direct || below && l.Covers(other, filestore.Join(other.Base, rel))
	})
}

// linkTarget follows a symbolic link, also one whose target has just been renamed
// away. It returns any other path as it is.
func linkTarget(link string) string {
	for range maxLinks {
		target, err := os.Readlink(link)
		if err != nil {
			break
		}
		target = filepath.ToSlash(target)
		if !filepath.IsAbs(target) {
			target = path.Join(FollowLinks(path.Dir(link)), target)
		}
		link = path.Join(FollowLinks(path.Dir(target)), path.Base(target))
	}
	return link
}
