package tabletest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Catalog is an Iceberg REST catalog that keeps its metadata in memory. Other engines can use it too.
type Catalog struct {
	URL string
	// Settings go with each table that is loaded. Set them before the first request.
	Settings map[string]string

	warehouse  string
	mu         sync.Mutex
	namespaces map[string]bool
	tables     map[string]*Metadata
}

// Metadata is a table's metadata file.
type Metadata struct {
	FormatVersion      int               `json:"format-version"`
	UUID               string            `json:"table-uuid"`
	Location           string            `json:"location"`
	LastSequenceNumber int64             `json:"last-sequence-number"`
	LastUpdated        int64             `json:"last-updated-ms"`
	LastColumnID       int64             `json:"last-column-id"`
	Schemas            []Object          `json:"schemas"`
	CurrentSchemaID    int64             `json:"current-schema-id"`
	Specs              []Object          `json:"partition-specs"`
	DefaultSpecID      int64             `json:"default-spec-id"`
	LastPartitionID    int64             `json:"last-partition-id"`
	SortOrders         []Object          `json:"sort-orders"`
	DefaultSortOrderID int               `json:"default-sort-order-id"`
	Properties         map[string]string `json:"properties"`
	CurrentSnapshotID  int64             `json:"current-snapshot-id,omitempty"`
	Snapshots          []Object          `json:"snapshots"`
	SnapshotLog        []Object          `json:"snapshot-log"`
	Refs               map[string]Object `json:"refs"`

	commits int
}

// An Object is a JSON object.
type Object map[string]any

// Int returns a member that is a number, or 0.
func (o Object) Int(name string) (n int64) {
	_, _ = fmt.Sscan(fmt.Sprint(o[name]), &n)
	return n
}

// NewCatalog starts a catalog whose tables lie below the URI of a warehouse.
func NewCatalog(t testing.TB, warehouse string) *Catalog {
	c := &Catalog{Settings: map[string]string{}, warehouse: warehouse, namespaces: map[string]bool{}, tables: map[string]*Metadata{}}
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request, *request) (int, any){
		"GET /v1/config": func(*http.Request, *request) (int, any) {
			return http.StatusOK, Object{"defaults": Object{}, "overrides": Object{"prefix": "main"}}
		},
		"POST /v1/main/namespaces":                            c.createNamespace,
		"GET /v1/main/namespaces/{namespace}":                 c.loadNamespace,
		"POST /v1/main/namespaces/{namespace}/tables":         c.createTable,
		"GET /v1/main/namespaces/{namespace}/tables/{table}":  c.loadTable,
		"POST /v1/main/namespaces/{namespace}/tables/{table}": c.updateTable,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var body request
			decoder := json.NewDecoder(r.Body)
			decoder.UseNumber()
			if decoder.Decode(&body) != nil && r.Method == http.MethodPost {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			c.mu.Lock()
			status, reply := handle(r, &body)
			if kind, failed := reply.(string); failed {
				reply = Object{"error": Object{"message": kind, "type": kind, "code": status}}
			}
			encoded, _ := json.Marshal(reply)
			c.mu.Unlock()
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_, _ = w.Write(encoded)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// Edit lets a test look at the metadata of NAMESPACE.TABLE, and change it.
func (c *Catalog) Edit(table string, edit func(*Metadata)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.tables[table])
}

type request struct {
	Namespace             []string
	Name                  string
	Schema                Object
	Spec                  Object `json:"partition-spec"`
	Properties            map[string]string
	Requirements, Updates []Object
}

func namespaceOf(r *http.Request) string {
	return strings.ReplaceAll(r.PathValue("namespace"), "\x1f", ".")
}

func (c *Catalog) createNamespace(_ *http.Request, body *request) (int, any) {
	name := strings.Join(body.Namespace, ".")
	if c.namespaces[name] {
		return http.StatusConflict, "AlreadyExistsException"
	}
	c.namespaces[name] = true
	return http.StatusOK, Object{"namespace": body.Namespace, "properties": Object{}}
}

func (c *Catalog) loadNamespace(r *http.Request, _ *request) (int, any) {
	if !c.namespaces[namespaceOf(r)] {
		return http.StatusNotFound, "NoSuchNamespaceException"
	}
	return http.StatusOK, Object{"namespace": strings.Split(namespaceOf(r), "."), "properties": Object{}}
}

func (c *Catalog) createTable(r *http.Request, body *request) (int, any) {
	name := namespaceOf(r) + "." + body.Name
	switch {
	case !c.namespaces[namespaceOf(r)]:
		return http.StatusNotFound, "NoSuchNamespaceException"
	case c.tables[name] != nil:
		return http.StatusConflict, "AlreadyExistsException"
	}
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	m := &Metadata{
		FormatVersion: 2, UUID: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), Location: c.warehouse + "/" + name,
		LastUpdated: time.Now().UnixMilli(), LastPartitionID: 999, SortOrders: []Object{{"order-id": 0, "fields": []Object{}}},
		Properties: map[string]string{}, Snapshots: []Object{}, SnapshotLog: []Object{}, Refs: map[string]Object{},
	}
	maps.Copy(m.Properties, body.Properties)
	renumber(map[string]any(body.Schema))
	renumber(map[string]any(body.Spec))
	m.apply(Object{"action": "add-schema", "schema": map[string]any(body.Schema)})
	m.apply(Object{"action": "add-spec", "spec": map[string]any(body.Spec)})
	c.tables[name] = m
	r.SetPathValue("table", body.Name)
	return c.loadTable(r, nil)
}

func (c *Catalog) loadTable(r *http.Request, _ *request) (int, any) {
	m := c.tables[namespaceOf(r)+"."+r.PathValue("table")]
	if m == nil {
		return http.StatusNotFound, "NoSuchTableException"
	}
	if r.URL.Query().Get("snapshots") == "refs" {
		m = m.withHeadsOnly()
	}
	return http.StatusOK, Object{"metadata-location": fmt.Sprintf("%s/metadata/%d.json", m.Location, m.commits), "metadata": m, "config": c.Settings}
}

// withHeadsOnly returns a copy without the snapshots that no branch or tag names.
func (m Metadata) withHeadsOnly() *Metadata {
	heads := map[string]bool{}
	for _, ref := range m.Refs {
		heads[fmt.Sprint(ref["snapshot-id"])] = true
	}
	m.Snapshots = slices.DeleteFunc(slices.Clone(m.Snapshots), func(s Object) bool { return !heads[fmt.Sprint(s["snapshot-id"])] })
	return &m
}

func (c *Catalog) updateTable(r *http.Request, body *request) (int, any) {
	m := c.tables[namespaceOf(r)+"."+r.PathValue("table")]
	if m == nil {
		return http.StatusNotFound, "NoSuchTableException"
	}
	if slices.ContainsFunc(body.Requirements, m.breaks) {
		return http.StatusConflict, "CommitFailedException"
	}
	for _, update := range body.Updates {
		if added, ok := update["snapshot"].(map[string]any); ok && Object(added).Int("sequence-number") <= m.LastSequenceNumber {
			return http.StatusBadRequest, "ValidationException"
		}
	}
	m.LastUpdated, m.commits = time.Now().UnixMilli(), m.commits+1
	for _, update := range body.Updates {
		m.apply(update)
	}
	return c.loadTable(r, nil)
}

func (m *Metadata) breaks(requirement Object) bool {
	switch kind := fmt.Sprint(requirement["type"]); kind {
	case "assert-table-uuid":
		return requirement["uuid"] != m.UUID
	case "assert-ref-snapshot-id":
		return requirement.Int("snapshot-id") != m.Refs[fmt.Sprint(requirement["ref"])].Int("snapshot-id")
	default:
		name := strings.TrimPrefix(kind, "assert-")
		return requirement.Int(name) != map[string]int64{
			"current-schema-id": m.CurrentSchemaID, "last-assigned-field-id": m.LastColumnID,
			"default-spec-id": m.DefaultSpecID, "last-assigned-partition-id": m.LastPartitionID,
		}[name]
	}
}

func (m *Metadata) apply(update Object) {
	member := func(name string) Object { return update[name].(map[string]any) }
	switch update["action"] {
	case "add-schema":
		member("schema")["schema-id"] = len(m.Schemas)
		m.Schemas, m.LastColumnID = append(m.Schemas, member("schema")), max(m.LastColumnID, highest(update, "id", "element-id", "value-id"))
	case "set-current-schema":
		m.CurrentSchemaID = int64(len(m.Schemas) - 1)
	case "add-spec":
		member("spec")["spec-id"] = len(m.Specs)
		m.Specs, m.LastPartitionID = append(m.Specs, member("spec")), max(m.LastPartitionID, highest(update, "field-id"))
	case "set-default-spec":
		m.DefaultSpecID = int64(len(m.Specs) - 1)
	case "add-snapshot":
		m.Snapshots, m.LastSequenceNumber = append(m.Snapshots, member("snapshot")), member("snapshot").Int("sequence-number")
	case "set-snapshot-ref":
		name := fmt.Sprint(update["ref-name"])
		delete(update, "action")
		delete(update, "ref-name")
		m.Refs[name] = update
		if name == "main" {
			m.CurrentSnapshotID = update.Int("snapshot-id")
			m.SnapshotLog = append(m.SnapshotLog, Object{"snapshot-id": m.CurrentSnapshotID, "timestamp-ms": m.LastUpdated})
		}
	case "set-properties":
		for name, value := range member("updates") {
			m.Properties[name] = fmt.Sprint(value)
		}
	case "remove-snapshots":
		removed := func(o Object) bool {
			return slices.Contains(update["snapshot-ids"].([]any), any(json.Number(fmt.Sprint(o["snapshot-id"]))))
		}
		m.Snapshots, m.SnapshotLog = slices.DeleteFunc(m.Snapshots, removed), slices.DeleteFunc(m.SnapshotLog, removed)
	default:
		panic(fmt.Sprint("the catalog does not implement ", update["action"]))
	}
}

// renumber gives fields other ids than those that were asked for, as catalogs do.
func renumber(value any) {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			if slices.Contains([]string{"id", "element-id", "key-id", "value-id", "source-id"}, name) {
				v[name] = Object(v).Int(name) + 1
			}
			renumber(member)
		}
	case []any:
		for _, item := range v {
			renumber(item)
		}
	}
}

// highest returns the highest number that has one of some names, at any depth.
func highest(value any, names ...string) (n int64) {
	switch v := value.(type) {
	case map[string]any:
		return highest(Object(v), names...)
	case Object:
		for _, name := range names {
			n = max(n, v.Int(name))
		}
		return max(n, highest(slices.Collect(maps.Values(v)), names...))
	case []any:
		for _, item := range v {
			n = max(n, highest(item, names...))
		}
	}
	return n
}
