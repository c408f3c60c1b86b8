package filesource

import (
	"maps"

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// An Assigner's user may shelve a group of files that need nothing more. Of each, only two hashes
// then stay in memory. They tell whether a listed file is as it was, and otherwise on which shelf
// its path can be found.

// A shelvedFile is kept under the hash of a file's path.
type shelvedFile struct {
	shelf int32
	// version is the upper half of the file's.
	version uint32
}

// A shelf counts its files, and those of them that the present complete listing has shown.
type shelf struct{ files, seen int }

func shortVersion(version uint64) uint32 { return uint32(version >> 32) }

// Shelve forgets the paths of some files, given with the versions that have been dealt with. It does
// nothing, and returns false, if any of them needs another look.
func (a *Assigner) Shelve(number int, versions map[string]uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, hashes := &shelf{files: len(versions)}, make(map[uint64]shelvedFile, len(versions))
	for path, version := range versions {
		hash, w := xxhash.Sum64String(path), a.files[path]
		_, taken := a.shelved[hash]
		if w == nil || w.due || version == 0 || w.version != version || taken {
			return false
		}
		hashes[hash] = shelvedFile{int32(number), shortVersion(version)}
		if w.listing == a.listing {
			s.seen++
		}
	}
	if len(hashes) != len(versions) {
		return false
	}
	for path := range versions {
		delete(a.files, path)
	}
	maps.Copy(a.shelved, hashes)
	a.shelves[number] = s
	return true
}

// Unshelve takes back the files of a shelf. They count as shown by the present complete listing, so
// only the one after it finds out which have gone.
func (a *Assigner) Unshelve(number int, versions map[string]uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for path, version := range versions {
		delete(a.shelved, xxhash.Sum64String(path))
		if a.files[path] == nil { // else a listing has found it changed
			a.files[path] = &watchedFile{version: version, listing: a.listing}
		}
	}
	delete(a.shelves, number)
}

// ShelfOf returns the shelf that may hold a path, or 0.
func (a *Assigner) ShelfOf(path string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int(a.shelved[xxhash.Sum64String(path)].shelf)
}

// Listings counts the complete listings so far.
func (a *Assigner) Listings() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int(a.listing) - 1
}

// isShelved reports whether a listed file is on a shelf, unchanged. The caller holds a.mu.
func (a *Assigner) isShelved(info filestore.Info) bool {
	f, ok := a.shelved[xxhash.Sum64String(info.Path)]
	if ok {
		a.shelves[int(f.shelf)].seen++
	}
	return ok && f.version == shortVersion(discover.VersionOf(info))
}

// depleted returns the shelves of which a complete listing has not shown every file. The caller holds a.mu.
func (a *Assigner) depleted(listing *discover.Listing) (numbers []int) {
	for number, s := range a.shelves {
		if s.seen < s.files && len(listing.Complete) == len(listing.Roots) {
			numbers = append(numbers, number)
		}
		s.seen = 0
	}
	return numbers
}
