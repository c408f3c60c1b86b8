package files

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/streamer/streamer/internal/parts"
	"github.com/streamer/streamer/internal/volume"
)

const maxManifest = 64 << 20

// A marker is a file that vouches for others.
type marker struct {
	volume.Info
	loaded   bool
	manifest *parts.Manifest // nil unless streamer wrote it
}

func (s *search) noteMarker(info volume.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markers[info.Path] = &marker{Info: info}
}

// applyMarkers holds the files that are not ready, and drops stray parts.
// After an error no file is left.
func (s *search) applyMarkers(ctx context.Context) error {
	if len(s.markers) == 0 && s.ReadyMarker == "" && !s.ReadySuccess {
		return nil
	}
	found := s.files
	s.files = nil
	kept := found[:0]
	for _, f := range found {
		stray, err := s.vouch(ctx, &f)
		if err != nil {
			return err
		}
		if stray {
			s.skipped++
			s.warn("skipped a part that _SUCCESS does not list", f.root.name(f.Path))
		} else {
			kept = append(kept, f)
		}
	}
	s.files = kept
	return nil
}

func (s *search) vouch(ctx context.Context, f *file) (stray bool, err error) {
	if f.Kind == volume.Stream {
		return false, nil
	}
	folder, name := split(f.Path)
	success, err := s.marker(ctx, f.root, join(folder, parts.Success), s.ReadySuccess)
	for success == nil && err == nil && len(folder) > len(f.root.base) {
		folder, _ = split(folder)
		success, err = s.marker(ctx, f.root, join(folder, parts.Success), s.ReadySuccess)
	}
	f.held = s.ReadySuccess && success == nil
	if s.ReadyMarker != "" && err == nil {
		var own *marker
		own, err = s.marker(ctx, f.root, f.Path+s.ReadyMarker, true)
		f.held = f.held || own == nil
	}
	f.ready = !f.held && (s.ReadySuccess || s.ReadyMarker != "")
	if err != nil || success == nil || !strings.HasPrefix(name, parts.Prefix) || f.Path == f.root.base {
		return false, err
	}
	if err := success.load(ctx, f.root.place); err != nil {
		return false, err
	}
	rel, _ := below(folder, f.Path)
	return success.manifest != nil && !success.manifest.Lists(rel), nil
}

// marker returns a marker that was listed or, if ask is set, that exists; or nil.
func (s *search) marker(ctx context.Context, r *root, path string, ask bool) (*marker, error) {
	if m, known := s.markers[path]; known || !ask {
		return m, nil
	}
	switch info, err := r.stat(ctx, path); {
	case err == nil:
		s.markers[path] = &marker{Info: info}
	case errors.Is(err, fs.ErrNotExist):
		s.markers[path] = nil
	default:
		return nil, err
	}
	return s.markers[path], nil
}

func (m *marker) load(ctx context.Context, p *place) error {
	if m.loaded || m.Size == 0 || m.Size > maxManifest {
		return nil
	}
	m.loaded = true
	content, err := p.open(ctx, m.Info)
	if err != nil {
		return err
	}
	defer content.Close()
	data := make([]byte, m.Size)
	if err := readAt(content, data, 0); err != nil {
		return err
	}
	if manifest, ours := parts.ParseManifest(data); ours {
		m.manifest = &manifest
	}
	return nil
}
