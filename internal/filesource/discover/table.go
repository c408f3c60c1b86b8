package discover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/retry"
)

// tablePoll is the default time between looks at a table's log.
const tablePoll = time.Second

// A TableStore is a store whose paths are tables. It may also find tables in the others.
type TableStore interface {
	filestore.Store
	// OpenTable returns the table at a canonical path of a store, or nil if that is none.
	OpenTable(ctx context.Context, store filestore.Store, path string, log *zap.Logger) (Table, error)
}

// A Table is an input whose files are those that its log names. Its calls are repeated
// while they fail with filestore.ErrUnavailable.
type Table interface {
	// Load looks for the newest version. It fails with ErrNoTable.
	Load(ctx context.Context) (TableVersion, error)
	// Files returns the files of the version that was loaded last.
	Files(ctx context.Context) ([]TableFile, error)
	// Appended returns the files whose rows were added after a version, and the version
	// up to which they go. If the next one did more than add rows, stop says so.
	Appended(ctx context.Context, since int64) (files []TableFile, until int64, stop, err error)
	// Store holds the files of a table that has been loaded.
	Store() filestore.Store
	// Present returns a file's content with the columns that the table has now.
	Present(file *TableFile, content io.ReaderAt, size int64) (io.ReaderAt, int64, error)
}

// ErrNoTable reports that a table has not been created.
var ErrNoTable = errors.New("there is no such table")

// A TableVersion is one version of one table. Checkpoints hold it.
type TableVersion struct {
	ID     string
	Number int64
}

// A TableFile is a data file of a table. Checkpoints hold it.
type TableFile struct {
	Path string
	Size int64
	// Version is the one in which the file was found.
	Version int64
	// Partition has the values that all its rows share, in a form that only the Table knows.
	Partition []byte `json:",omitempty"`
	// Fields are some of those, as the names of folders would give them.
	Fields []flow.Field `json:"-"`
}

// A TableRoot shows the files of a table that are to be read as those of one folder.
// Their names there sort in the order of the table's versions.
type TableRoot struct {
	Table
	// Listed is the version up to which files have been added. It is nil at first.
	Listed *TableVersion
	root   *Root

	mu    sync.Mutex
	files map[string]*TableFile // by name
}

// findTable makes a root that of a table, if it is one.
func (f *Finder) findTable(ctx context.Context, r *Root) error {
	i := slices.IndexFunc(f.Stores, func(s filestore.Store) bool { _, ok := s.(TableStore); return ok })
	if i < 0 || r.pattern != "" || r.Base == Stdin {
		return nil
	}
	table, err := retry.Get(ctx, r.policy, func(ctx context.Context) (Table, error) {
		return f.Stores[i].(TableStore).OpenTable(ctx, r.Store, r.Base, f.log)
	})
	switch {
	case err != nil || table == nil:
		return err
	case f.Removes || f.ReadyMarker != "" || f.ReadySuccess || !f.Since.IsZero() || !f.Until.IsZero():
		return option.Error("it is a table, whose log says which files to read: leave out --after, --ready, --since and --until")
	}
	r.Table = &TableRoot{Table: table, root: r, files: map[string]*TableFile{}}
	r.RetryingStore = &RetryingStore{Store: tableFolder{r.Store, r.Table}, policy: r.policy}
	return nil
}

// Retry makes a call to the table, and repeats it while that is unavailable.
func (t *TableRoot) Retry(ctx context.Context, call func(context.Context) error) error {
	return t.root.policy.Do(ctx, call)
}

// Add has a file listed under a name. The table must have been loaded.
func (t *TableRoot) Add(name string, file *TableFile) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if traits := t.Store().Traits(); t.root.Ahead != traits.Ahead {
		t.root.Ahead, t.root.Range = traits.Ahead, traits.Range
	}
	t.files[name] = file
}

// AddNew names and adds the files of new versions, except those in partitions that are not wanted.
func (t *TableRoot) AddNew(files []TableFile, wanted func([]flow.Field) bool) (added map[string]*TableFile) {
	added = map[string]*TableFile{}
	for i := range files {
		if f := &files[i]; wanted == nil || f.Fields == nil || wanted(f.Fields) {
			_, base := filestore.Split(f.Path)
			name := fmt.Sprintf("version-%012d-%08d-%s.parquet", f.Version, i, strings.TrimSuffix(base, ".parquet"))
			t.Add(name, f)
			added[name] = f
		}
	}
	return added
}

// Drop stops listing the files whose paths pass a test, and returns their names.
func (t *TableRoot) Drop(done func(path string) bool) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name := range t.files {
		if done(filestore.Join(t.root.Base, name)) {
			delete(t.files, name)
			names = append(names, name)
		}
	}
	return names
}

// File returns the data file that is listed at a path, or nil.
func (t *TableRoot) File(path string) *TableFile {
	name, _ := filestore.Below(t.root.Base, path)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.files[name]
}

// A tableFolder is a TableRoot as a store. Nothing is ever removed from it.
type tableFolder struct {
	filestore.Store
	table *TableRoot
}

func (s tableFolder) Stat(_ context.Context, path string) (filestore.Info, error) {
	if path == s.table.root.Base {
		return filestore.Info{Path: path, Kind: filestore.Folder}, nil
	}
	if f := s.table.File(path); f != nil {
		return describeTableFile(path, f), nil
	}
	return filestore.Info{}, fs.ErrNotExist
}

// describeTableFile gives a time long past, since a committed file is finished.
func describeTableFile(path string, f *TableFile) filestore.Info {
	return filestore.Info{Path: path, Size: f.Size, Tag: "committed", Modified: time.Unix(1, 0)}
}

func (s tableFolder) List(_ context.Context, _ filestore.ListOptions, visit func(filestore.Info) error) error {
	s.table.mu.Lock()
	infos := make([]filestore.Info, 0, len(s.table.files))
	for name, f := range s.table.files {
		infos = append(infos, describeTableFile(filestore.Join(s.table.root.Base, name), f))
	}
	s.table.mu.Unlock()
	for _, info := range infos {
		if err := visit(info); err != nil {
			return err
		}
	}
	return nil
}

func (s tableFolder) Open(ctx context.Context, listed filestore.Info) (filestore.Content, error) {
	f, store := s.table.File(listed.Path), s.table.Store()
	if f == nil {
		return nil, fs.ErrNotExist
	}
	info, err := store.Stat(ctx, f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist): // not wrapped, or the file would be waited for
		return nil, errors.New("the table's log names this file, but it is missing: it may have been vacuumed before it was read")
	case err != nil:
		return nil, err
	case info.Size != f.Size:
		return nil, fmt.Errorf("the file has %d bytes, but the table's log says %d", info.Size, f.Size)
	}
	return store.Open(ctx, info)
}
