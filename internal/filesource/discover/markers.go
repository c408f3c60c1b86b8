package discover

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink"
)

const maxManifest = 64 << 20

// A marker is a file that vouches for others.
type marker struct {
	filestore.Info
	loaded   bool
	manifest *filesink.Manifest // nil unless streamer wrote it
}

func (s *Listing) noteMarker(info filestore.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markers[info.Path] = &marker{Info: info}
}

// applyMarkers holds the files that are not ready, and drops stray parts.
// After an error no file is left.
func (s *Listing) applyMarkers(ctx context.Context) error {
	if len(s.markers) == 0 && s.ReadyMarker == "" && !s.ReadySuccess {
		return nil
	}
	found := s.Files
	s.Files = nil
	kept := found[:0]
	for _, f := range found {
		stray, err := s.checkMarkers(ctx, &f)
		if err != nil {
			return err
		}
		if stray {
			s.skipped++
			s.Warn("skipped a part that _SUCCESS does not list", f.Root.Name(f.Path))
		} else {
			kept = append(kept, f)
		}
	}
	s.Files = kept
	return nil
}

func (s *Listing) checkMarkers(ctx context.Context, f *File) (stray bool, err error) {
	if f.Kind == filestore.Stream {
		return false, nil
	}
	folder, name := filestore.Split(f.Path)
	success, err := s.marker(ctx, f.Root, filestore.Join(folder, filesink.Success), s.ReadySuccess)
	for success == nil && err == nil && len(folder) > len(f.Root.Base) {
		folder, _ = filestore.Split(folder)
		success, err = s.marker(ctx, f.Root, filestore.Join(folder, filesink.Success), s.ReadySuccess)
	}
	f.AwaitsMarker = s.ReadySuccess && success == nil
	if s.ReadyMarker != "" && err == nil {
		var own *marker
		own, err = s.marker(ctx, f.Root, f.Path+s.ReadyMarker, true)
		f.AwaitsMarker = f.AwaitsMarker || own == nil
	}
	f.Ready = !f.AwaitsMarker && (s.ReadySuccess || s.ReadyMarker != "")
	if err != nil || success == nil || !strings.HasPrefix(name, filesink.Prefix) || f.Path == f.Root.Base {
		return false, err
	}
	if err := success.load(ctx, f.Root.Store); err != nil {
		return false, err
	}
	rel, _ := filestore.Below(folder, f.Path)
	return success.manifest != nil && !success.manifest.Lists(rel), nil
}

// marker returns a marker that was listed or, if ask is set, that exists; or nil.
func (s *Listing) marker(ctx context.Context, r *Root, path string, ask bool) (*marker, error) {
	if m, known := s.markers[path]; known || !ask {
		return m, nil
	}
	switch info, err := r.Stat(ctx, path); {
	case err == nil:
		s.markers[path] = &marker{Info: info}
	case errors.Is(err, fs.ErrNotExist):
		s.markers[path] = nil
	default:
		return nil, err
	}
	return s.markers[path], nil
}

func (m *marker) load(ctx context.Context, p *Store) error {
	if m.loaded || m.Size == 0 || m.Size > maxManifest {
		return nil
	}
	m.loaded = true
	content, err := p.Open(ctx, m.Info)
	if err != nil {
		return err
	}
	defer content.Close()
	data := make([]byte, m.Size)
	if err := ReadAt(content, data, 0); err != nil {
		return err
	}
	if manifest, ours := filesink.ParseManifest(data); ours {
		m.manifest = &manifest
	}
	return nil
}
