// Package memstore is a store of files in memory, with paths such as mem://bucket/key.
// It shows all that a store with conditional writes has to do to be an exactly-once
// input and output, and it imports only public packages.
package memstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

// A Store holds objects by their paths. The zero value is empty and ready to use.
type Store struct {
	mu      sync.Mutex
	objects map[string]object
	writes  int
}

type object struct {
	info     filestore.Info
	content  []byte
	metadata map[string]string
}

// find returns the object at a path, which must have a tag unless that is empty.
// The caller holds the lock.
func (s *Store) find(path, tag string) (object, error) {
	found, ok := s.objects[path]
	switch {
	case !ok:
		return object{}, fs.ErrNotExist
	case tag != "" && tag != found.info.Tag:
		return object{}, filestore.ErrChanged
	}
	return found, nil
}

func (s *Store) get(path, tag string) (object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(path, tag)
}

// Resolve takes the paths of its scheme.
func (*Store) Resolve(path string) (string, bool) {
	return strings.TrimSuffix(path, "/"), strings.HasPrefix(path, "mem://")
}

// Traits asks for what suits a remote store. Tune them to the real one.
func (*Store) Traits() filestore.Traits {
	return filestore.Traits{Ahead: 16, Range: 1 << 20, Poll: time.Second}
}

// Stat describes an object.
func (s *Store) Stat(_ context.Context, path string) (filestore.Info, error) {
	found, err := s.get(path, "")
	return found.info, err
}

// List visits all objects below a folder. It may ignore the listing's other wishes.
func (s *Store) List(_ context.Context, listing filestore.ListOptions, visit func(filestore.Info) error) error {
	s.mu.Lock()
	objects := maps.Clone(s.objects)
	s.mu.Unlock()
	err := fs.ErrNotExist
	for path, listed := range objects {
		if _, below := filestore.Below(listing.Folder, path); below {
			err = visit(listed.info)
			if err != nil {
				break
			}
		}
	}
	return err
}

// Open returns the version that info describes, and never a later one.
func (s *Store) Open(_ context.Context, info filestore.Info) (filestore.Content, error) {
	found, err := s.get(info.Path, info.Tag)
	if err != nil {
		return nil, err
	}
	return content{bytes.NewReader(found.content)}, nil
}

type content struct{ io.ReaderAt }

func (content) Close() error { return nil }

// Remove deletes an input that has been read, unless it has changed.
func (s *Store) Remove(_ context.Context, info filestore.Info) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.find(info.Path, info.Tag)
	if err == nil {
		delete(s.objects, info.Path)
	}
	return err
}

// Move is Remove that keeps the object at a free path.
func (s *Store) Move(_ context.Context, info filestore.Info, to string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	moved, err := s.find(info.Path, info.Tag)
	if err != nil {
		return err
	}
	if _, taken := s.objects[to]; taken {
		return fs.ErrExist
	}
	delete(s.objects, info.Path)
	moved.info.Path = to
	s.objects[to] = moved
	return nil
}

// WriteTraits declares that files are shown by a conditional write.
func (s *Store) WriteTraits() filestore.WriteTraits { return filestore.WriteTraits{Objects: s} }

// Put writes an object, if its condition holds.
func (s *Store) Put(_ context.Context, path string, body filestore.Body, options filestore.PutOptions) error {
	reader := body.Open()
	defer reader.Close()
	content, err := io.ReadAll(reader)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A missing object has the empty tag, which is what a write for a free path asks for.
	if options.Replaces != filestore.AnyTag && options.Replaces != s.objects[path].info.Tag {
		return filestore.ErrChanged
	}
	if s.objects == nil {
		s.objects = map[string]object{}
	}
	s.writes++
	info := filestore.Info{Path: path, Size: body.Size, Modified: time.Now(), Tag: strconv.Itoa(s.writes)}
	s.objects[path] = object{info, content, options.Metadata}
	return nil
}

// Head returns an object's tag and metadata.
func (s *Store) Head(_ context.Context, path string) (filestore.Object, error) {
	found, err := s.get(path, "")
	return filestore.Object{Tag: found.info.Tag, Metadata: found.metadata}, err
}

// Delete removes an object of an output.
func (s *Store) Delete(ctx context.Context, path, tag string) error {
	if err := s.Remove(ctx, filestore.Info{Path: path, Tag: tag}); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
