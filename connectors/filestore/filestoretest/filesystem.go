package filestoretest

import (
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/streamer/streamer/connectors/filestore"
)

func (w writing) create(name, content string) error {
	file, err := w.FileSystem.Create(w.ctx, w.path(name))
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, content)
	return errors.Join(err, file.Close())
}

// makeFiles makes files, each with its name as its content, and their folders.
func (w writing) makeFiles(names ...string) {
	w.Helper()
	for _, name := range names {
		folder, _ := filestore.Split(w.path(name))
		w.succeeds("MkdirAll", w.FileSystem.MkdirAll(w.ctx, folder))
		w.succeeds("Create", w.create(name, name))
	}
}

// entries returns, in order, the names right below the scenario's folder. That of a folder ends in a slash.
func (w writing) entries() (names []string) {
	w.Helper()
	entries, err := w.FileSystem.ReadDir(w.ctx, w.folder)
	w.succeeds("ReadDir", err)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name()+"/")
		} else {
			names = append(names, entry.Name())
		}
	}
	return slices.Sorted(slices.Values(names))
}

func (w writing) folders() {
	_, err := w.FileSystem.ReadDir(w.ctx, w.folder)
	w.fails("ReadDir of a missing folder", err, fs.ErrNotExist)
	w.fails("Mkdir in a missing folder", w.FileSystem.Mkdir(w.ctx, w.path("a")), fs.ErrNotExist)
	for range 2 {
		w.succeeds("MkdirAll", w.FileSystem.MkdirAll(w.ctx, w.path("a/b")))
	}
	w.succeeds("Mkdir", w.FileSystem.Mkdir(w.ctx, w.path(".empty")))
	w.fails("Mkdir of a folder that exists", w.FileSystem.Mkdir(w.ctx, w.path(".empty")), fs.ErrExist)
	w.makeFiles("file")
	w.succeeds("SyncFolder", w.FileSystem.SyncFolder(w.ctx, w.folder))
	w.equal("the entries", w.entries(), []string{".empty/", "a/", "file"})
	if info := w.stat(".empty"); info.Kind != filestore.Folder {
		w.Errorf("Stat of an empty folder gives %+v", info)
	}
}

func (w writing) createIfAbsent() {
	w.fails("Create in a missing folder", w.create("a", "first"), fs.ErrNotExist)
	w.makeFiles("a")
	w.fails("Create of a file that exists", w.create("a", "second"), fs.ErrExist)
	w.holds("a", "a")
	w.succeeds("Create of an empty file", w.create("empty", ""))
	w.holds("empty", "")
}

func (w writing) rename() {
	w.makeFiles("a", "b", "d/x")
	w.succeeds("Mkdir", w.FileSystem.Mkdir(w.ctx, w.path("empty")))
	rename := func(from, to string) error { return w.FileSystem.Rename(w.ctx, w.path(from), w.path(to)) }
	w.fails("Rename onto a file", rename("a", "b"), fs.ErrExist)
	w.fails("Rename onto an empty folder", rename("d", "empty"), fs.ErrExist)
	w.fails("Rename of a missing file", rename("missing", "c"), fs.ErrNotExist)
	// This is what a repeated Rename meets.
	w.fails("Rename of a missing file onto another", rename("missing", "b"), fs.ErrNotExist)
	w.fails("Rename into a missing folder", rename("a", "missing/a"), fs.ErrNotExist)
	w.succeeds("Rename of a file", rename("a", "d/a"))
	w.succeeds("Rename of a folder", rename("d", "e"))
	w.equal("the files", w.names(), []string{"b", "e/a", "e/x"})
	w.holds("e/a", "a")
	w.holds("b", "b")
}

func (w writing) deleteFiles() {
	w.makeFiles("a", "b", "d/x", "tree/y/z")
	if w.FileSystem.Delete(w.ctx, w.path("d")) == nil {
		w.Fatal("Delete has removed a folder that is not empty")
	}
	for _, name := range []string{"a", "d/x", "d"} {
		w.succeeds("Delete of "+name, w.FileSystem.Delete(w.ctx, w.path(name)))
	}
	w.fails("Delete of a missing file", w.FileSystem.Delete(w.ctx, w.path("a")), fs.ErrNotExist)
	for _, name := range []string{"b", "tree", "missing", "missing/too"} {
		w.succeeds("DeleteAll of "+name, w.FileSystem.DeleteAll(w.ctx, w.path(name)))
	}
	w.equal("the entries", w.entries(), nil)
}
