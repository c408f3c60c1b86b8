package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/table"
)

// Scheme starts the URL of a table.
const Scheme = "iceberg://"

// A Name names a table in a catalog.
type Name struct {
	Namespace []string
	Table     string
}

// ParseName reads iceberg://NAMESPACE/TABLE. Dots or slashes separate a namespace's
// levels, and the scheme may be left out.
func ParseName(url string) (Name, error) {
	url = strings.TrimSuffix(strings.TrimPrefix(url, Scheme), "/")
	last := strings.LastIndexByte(url, '/')
	if last < 0 {
		last = strings.LastIndexByte(url, '.')
	}
	name := Name{strings.Split(strings.ReplaceAll(url[:max(last, 0)], "/", "."), "."), url[last+1:]}
	if slices.Contains(name.Namespace, "") || strings.Trim(name.Table, ".") == "" || strings.ContainsAny(url, ":@?*,\x1f") {
		return Name{}, errors.New("an Iceberg table is named iceberg://NAMESPACE/TABLE, with no host, options or credentials")
	}
	return name, nil
}

// String returns the table's canonical URL.
func (n Name) String() string { return Scheme + strings.Join(n.Namespace, ".") + "/" + n.Table }

// Opener returns what opens a table of the catalog.
func (c *Catalog) Opener(name Name) table.Opener {
	return func(retrier filesink.Retrier, log *zap.Logger) table.Backend {
		return &backend{catalog: c, name: name, retrier: retrier, log: log}
	}
}

// Find returns the canonical form of a table's URL, and what opens the table. For any other text that is nil.
func (c *Catalog) Find(url string) (canonical string, open table.Opener) {
	if !strings.HasPrefix(url, Scheme) {
		return "", nil
	}
	name, err := ParseName(url)
	if err != nil {
		return "", nil
	}
	return name.String(), c.Opener(name)
}

type backend struct {
	catalog *Catalog
	name    Name
	retrier filesink.Retrier
	log     *zap.Logger

	mu      sync.Mutex
	storage *storage
	// swept says that no earlier run or failed call has left files for sweep.
	swept atomic.Bool
}

// A version is a table's metadata, with the means to read its files.
type version struct {
	*metadata
	*storage
}

// A loadedTable is the catalog's description of a table.
type loadedTable struct {
	Metadata    *metadata
	Config      map[string]string
	Credentials []struct {
		Prefix string
		Config map[string]string
	} `json:"storage-credentials"`
}

func (*backend) Traits() table.Traits { return table.Traits{Zoneless: true, EmptyPartitions: true} }

// call is Catalog.call, repeated while the catalog is unavailable.
func (b *backend) call(ctx context.Context, method, path string, request, reply any) error {
	return b.retrier.Do(ctx, func(ctx context.Context) error { return b.catalog.call(ctx, method, path, request, reply) })
}

func namespacePath(levels []string) string {
	return "namespaces/" + escape(strings.Join(levels, "\x1f"))
}

func (b *backend) tablePath() string {
	return namespacePath(b.name.Namespace) + "/tables/" + escape(b.name.Table)
}

// A history says which snapshots a catalog is asked for. It may give all of them anyway.
type history string

const (
	allSnapshots history = ""
	// onlyHeads are the snapshots that branches and tags name. A table may keep thousands of others.
	onlyHeads history = "?snapshots=refs"
)

func (b *backend) loadTable(ctx context.Context, wanted history) (*loadedTable, error) {
	var loaded loadedTable
	if err := b.call(ctx, http.MethodGet, b.tablePath()+string(wanted), nil, &loaded); err != nil {
		return nil, err
	}
	m := loaded.Metadata
	switch {
	case m == nil || m.schema() == nil || m.Location == "" || slices.Contains(m.Snapshots, nil):
		return nil, errors.New("the catalog's reply lacks the table's schema or location")
	case m.FormatVersion > 3:
		return nil, fmt.Errorf("it has Iceberg's format version %d, which streamer does not implement", m.FormatVersion)
	case m.Properties["encryption.key-id"] != "":
		return nil, errors.New("it is encrypted, which streamer does not implement")
	}
	m.index()
	if _, named := m.Refs[mainBranch]; named && m.current() == nil {
		return nil, errors.New("the catalog's reply lacks the table's current snapshot")
	}
	return &loaded, nil
}

// load returns the newest version, or nil if there is no such table.
func (b *backend) load(ctx context.Context, wanted history) (*version, error) {
	loaded, err := b.loadTable(ctx, wanted)
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	storage, err := b.connect(ctx, loaded)
	return &version{loaded.Metadata, storage}, err
}

func (b *backend) Load(ctx context.Context) (*table.Snapshot, error) {
	v, err := b.load(ctx, onlyHeads)
	if err != nil {
		return nil, err
	}
	if v == nil {
		noFiles := func(context.Context, []string) ([]table.File, error) { return nil, nil }
		return &table.Snapshot{Version: table.NoVersion, Files: noFiles}, nil
	}
	return v.describe()
}

var errDeleteFiles = errors.New("it has delete files (merge-on-read), which streamer does not implement: compact the table with the engine that wrote them")

func (v *version) describe() (*table.Snapshot, error) {
	reader := schemaReader{aliases: map[int][]string{}}
	var mappings []nameMapping
	if err := json.Unmarshal([]byte(cmp.Or(v.Properties["schema.name-mapping.default"], "[]")), &mappings); err != nil {
		return nil, fmt.Errorf("its property schema.name-mapping.default: %w", err)
	}
	reader.addAliases(mappings)
	columns := reader.columns(v.schema().Fields)
	p, err := v.partitioning(v.DefaultSpecID)
	s := &table.Snapshot{
		Exists: true, ID: v.UUID, Version: table.NoVersion, Columns: columns, Partitions: p.levels, Spec: p.ID, Progress: map[string]int64{},
		Own: v.flag(createdProperty, false), Unwritable: cmp.Or(reader.unwritable, p.unwritable),
		Store: v.Client, Root: v.path(v.folder("data")), Files: v.files, Handle: v,
	}
	for property := range v.Properties {
		if writer, ok := strings.CutPrefix(property, progressPrefix); ok {
			s.Progress[writer] = v.number(property)
		}
	}
	if current := v.current(); current != nil {
		s.Version = current.SequenceNumber
		if v.FormatVersion == 1 { // it has no sequence numbers, and a reader must still notice a commit
			s.Version = current.Timestamp
		}
		if current.count("total-delete-files") > 0 {
			s.AppendOnly = errDeleteFiles
		}
	}
	for _, kind := range []string{"data", "metadata"} {
		if _, ok := v.Store.Resolve(localPath(v.folder(kind))); !ok {
			s.Unwritable = fmt.Errorf("its write.%s.path is in another store than its location, which streamer does not implement", kind)
		}
	}
	if v.FormatVersion != 2 {
		s.Unwritable = fmt.Errorf("it has Iceberg's format version %d, and streamer writes only version 2", v.FormatVersion)
	}
	return s, cmp.Or(err, reader.unreadable)
}
