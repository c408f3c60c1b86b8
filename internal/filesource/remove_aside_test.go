package filesource_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/localfs"
)

// A fileServer checks a file in one request, and deletes or renames it in the next.
type fileServer struct {
	*localfs.FS
	// between is called between those two. to is empty for a deletion.
	between func(from, to string) error
}

func (s fileServer) Traits() filestore.Traits { return filestore.Traits{Mutable: s.FS, Ahead: 4} }

func (s fileServer) Remove(ctx context.Context, info filestore.Info) error {
	return s.Move(ctx, info, "")
}

func (s fileServer) Move(ctx context.Context, info filestore.Info, to string) error {
	if now, err := s.Stat(ctx, info.Path); err != nil {
		return err
	} else if now.ID != info.ID || now.Size != info.Size {
		return filestore.ErrChanged
	}
	if err := s.between(info.Path, to); err != nil {
		return err
	}
	if to == "" {
		return os.Remove(info.Path)
	}
	return os.Rename(info.Path, to)
}

// Stat and List record no births, so that only its size and time tell a file from the next.
func (s fileServer) Stat(ctx context.Context, path string) (filestore.Info, error) {
	return readOnly{s.FS}.Stat(ctx, path)
}

func (s fileServer) List(ctx context.Context, options filestore.ListOptions, visit func(filestore.Info) error) error {
	return readOnly{s.FS}.List(ctx, options, visit)
}

func TestRemovalFromAFileServer(t *testing.T) {
	needLinux(t)
	// Each case interferes once with the removal of a file that holds "1".
	for name, c := range map[string]struct {
		interfere func(in *inbox, to string) error
		want      []string
	}{
		"replaced": {func(in *inbox, _ string) error { in.drop("a", "2\n"); return nil }, []string{"1", "2"}},
		"grown":    {func(in *inbox, _ string) error { in.append("a", "2\n"); return nil }, []string{"1", "2"}},
		"the rename renews its time": {func(in *inbox, _ string) error {
			return os.Chtimes(in.path("a"), time.Time{}, time.Unix(1e9, 0))
		}, []string{"1"}},
		"the reply is lost, and another file comes": {func(in *inbox, to string) error {
			in.must(os.Rename(in.path("a"), to))
			in.drop("a", "1\n2\n")
			return filestore.ErrUnavailable
		}, []string{"1", "1", "2"}},
		"a crash, and another file comes": {func(in *inbox, to string) error {
			in.must(os.Rename(in.path("a"), to))
			in.drop("a", "2\n")
			return errors.New("died")
		}, []string{"1", "2"}},
		"replaced, and a crash": {func(in *inbox, to string) error {
			in.drop("a", "2\n")
			in.must(os.Rename(in.path("a"), to))
			return errors.New("died")
		}, []string{"1", "2"}},
	} {
		for _, verb := range []string{"delete", "move"} {
			t.Run(name+", "+verb, func(t *testing.T) {
				in, interfered := newInbox(t), false
				in.input.After.Delete = verb == "delete"
				if verb == "move" {
					in.input.After.MoveTo = t.TempDir()
				}
				in.input.Stores = []filestore.Store{fileServer{new(localfs.FS), func(_, to string) error {
					if interfered {
						return nil
					}
					interfered = true
					return c.interfere(in, to)
				}}}
				in.write("a", "1\n")
				in.must(os.Chtimes(in.path("a"), time.Time{}, time.Now().Add(-time.Hour)))
				if err := in.state.Run(t.Context(), flow.Options{}, in.build(in.input)); (err != nil) != strings.Contains(name, "crash") {
					t.Fatalf("the first run ended with %v", err)
				}
				in.replay()
				equal(t, in.lines.Items(), c.want)
				in.expectEmpty()
			})
		}
	}
}

func TestFileServerThatDeniesRenames(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.input.After.Delete = true
	in.input.Stores = []filestore.Store{fileServer{new(localfs.FS), func(_, to string) error {
		if to != "" {
			return os.ErrPermission
		}
		return nil
	}}}
	in.write("a", "1\n")
	in.replay()
	in.expectEmpty()
}

func TestFileWithTheLongestNameIsRemoved(t *testing.T) {
	needLinux(t)
	in, name := newInbox(t), strings.Repeat("é", 125)+"x.txt"
	in.input.After = filesource.After{MoveTo: t.TempDir()}
	for range 2 { // the second finds its name taken
		in.write(name, "1\n")
		in.replay()
		in.expectEmpty()
	}
	if moved, _ := filepath.Glob(in.input.After.MoveTo + "/é*.txt"); len(moved) != 2 {
		t.Errorf("moved: %q", moved)
	}
}

// An assignment lists single paths, so no complete listing would find the removal.
func TestAssignmentBooksTheRemovalBeforeACrash(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	in.input.After.Delete, in.input.ReadyMarker = true, ".ok"
	in.input.Stores = []filestore.Store{newDying(true)}
	in.write("a", "1\n")
	in.write("a.ok", "")
	if in.state.Run(t.Context(), flow.Options{}, in.build(in.input)) == nil {
		t.Fatal("the run survived")
	}
	in.input.Stores, in.input.Assignment = nil, &filesource.Assignment{Files: []filesource.AssignedFile{{Path: in.path("a")}}}
	in.replay()
	in.expectEmpty() // or the marker would release the next file
}

func (in *inbox) expectEmpty() {
	in.Helper()
	if left, err := os.ReadDir(in.dir); len(left) > 0 || err != nil {
		in.Errorf("the input has %v, %v", left, err)
	}
}
