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

// A marker is a file that says that others are complete: _SUCCESS, or a --ready marker.
type marker struct {
	filestore.Info
	loaded   bool
	manifest *filesink.Manifest // nil unless streamer wrote it
}

func (l *Listing) noteMarker(info filestore.Info) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.markers[info.Path] = &marker{Info: info}
}

// applyMarkers flags the files that are not ready, and drops the parts that _SUCCESS does not list.
// After an error no file is left.
func (l *Listing) applyMarkers(ctx context.Context) error {
	if len(l.markers) == 0 && l.ReadyMarker == "" && !l.ReadySuccess {
		return nil
	}
	found := l.Files
	l.Files = nil
	kept := found[:0]
	for _, f := range found {
		stray, err := l.checkMarkers(ctx, &f)
		if err != nil {
			return err
		}
		if stray {
			l.skipped++
			l.Warn("skipped a part that _SUCCESS does not list", f.Root.Name(f.Path))
		} else {
			kept = append(kept, f)
		}
	}
	l.Files = kept
	return nil
}

// checkMarkers sets a file's Ready and AwaitsMarker. A stray file is a part that a failed run left.
func (l *Listing) checkMarkers(ctx context.Context, f *File) (stray bool, err error) {
	if f.Kind == filestore.Stream {
		return false, nil
	}
	folder, name := filestore.Split(f.Path)
	success, err := l.marker(ctx, f.Root, filestore.Join(folder, filesink.Success), l.ReadySuccess)
	for success == nil && err == nil && len(folder) > len(f.Root.Base) {
		folder, _ = filestore.Split(folder)
		success, err = l.marker(ctx, f.Root, filestore.Join(folder, filesink.Success), l.ReadySuccess)
	}
	f.AwaitsMarker = l.ReadySuccess && success == nil
	if l.ReadyMarker != "" && err == nil {
		var own *marker
		own, err = l.marker(ctx, f.Root, f.Path+l.ReadyMarker, true)
		f.AwaitsMarker = f.AwaitsMarker || own == nil
	}
	f.Ready = !f.AwaitsMarker && (l.ReadySuccess || l.ReadyMarker != "")
	if err != nil || success == nil || !strings.HasPrefix(name, filesink.Prefix) || f.Path == f.Root.Base {
		return false, err
	}
	if err := success.load(ctx, f.Root.RetryingStore); err != nil {
		return false, err
	}
	rel, _ := filestore.Below(folder, f.Path)
	return success.manifest != nil && !success.manifest.Lists(rel), nil
}

// marker returns a marker that was listed or, if ask is set, that exists; or nil.
func (l *Listing) marker(ctx context.Context, r *Root, path string, ask bool) (*marker, error) {
	if m, known := l.markers[path]; known || !ask {
		return m, nil
	}
	switch info, err := r.Stat(ctx, path); {
	case err == nil:
		l.markers[path] = &marker{Info: info}
	case errors.Is(err, fs.ErrNotExist):
		l.markers[path] = nil
	default:
		return nil, err
	}
	return l.markers[path], nil
}

func (m *marker) load(ctx context.Context, p *RetryingStore) error {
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
