package iceberg

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

const (
	mainBranch = "main"
	// createdProperty marks the tables that streamer created. progressPrefix and a writer's
	// name make the property for its progress, which must outlast any snapshot.
	createdProperty = "streamer.created"
	progressPrefix  = "streamer.progress."
)

// metadata is what streamer uses of a table's metadata file.
type metadata struct {
	FormatVersion      int               `json:"format-version"`
	UUID               string            `json:"table-uuid"`
	Location           string            `json:"location"`
	LastSequenceNumber int64             `json:"last-sequence-number"`
	LastUpdated        int64             `json:"last-updated-ms"`
	LastColumnID       int               `json:"last-column-id"`
	Schemas            []schema          `json:"schemas"`
	CurrentSchemaID    int               `json:"current-schema-id"`
	Specs              []partitionSpec   `json:"partition-specs"`
	DefaultSpecID      int               `json:"default-spec-id"`
	Properties         map[string]string `json:"properties"`
	CurrentSnapshotID  int64             `json:"current-snapshot-id"`
	Snapshots          []*snapshot       `json:"snapshots"`
	Refs               map[string]ref    `json:"refs"`
	SnapshotLog        []struct {
		SnapshotID int64 `json:"snapshot-id"`
		Timestamp  int64 `json:"timestamp-ms"`
	} `json:"snapshot-log"`
	MetadataLog []metadataFile `json:"metadata-log"`

	byID map[int64]*snapshot
}

type metadataFile struct {
	Path string `json:"metadata-file"`
}

type snapshot struct {
	ID             int64             `json:"snapshot-id"`
	ParentID       *int64            `json:"parent-snapshot-id,omitempty"`
	SequenceNumber int64             `json:"sequence-number"`
	Timestamp      int64             `json:"timestamp-ms"`
	ManifestList   string            `json:"manifest-list"`
	Summary        map[string]string `json:"summary"`
	SchemaID       int               `json:"schema-id"`
}

// A ref is a branch or a tag.
type ref struct {
	SnapshotID     int64  `json:"snapshot-id"`
	Type           string `json:"type"`
	MinSnapshots   int64  `json:"min-snapshots-to-keep,omitempty"`
	MaxSnapshotAge int64  `json:"max-snapshot-age-ms,omitempty"`
	MaxRefAge      int64  `json:"max-ref-age-ms,omitempty"`
}

// index prepares metadata that has just been decoded.
func (m *metadata) index() {
	m.byID = make(map[int64]*snapshot, len(m.Snapshots))
	for _, s := range m.Snapshots {
		m.byID[s.ID] = s
	}
	if m.Refs == nil {
		m.Refs = map[string]ref{}
	}
	if _, named := m.Refs[mainBranch]; !named && m.CurrentSnapshotID > 0 {
		m.Refs[mainBranch] = ref{SnapshotID: m.CurrentSnapshotID, Type: "branch"}
	}
}

// current returns nil for a table without snapshots.
func (m *metadata) current() *snapshot { return m.byID[m.Refs[mainBranch].SnapshotID] }

// parent returns nil if s has none, or if that has expired.
func (m *metadata) parent(s *snapshot) *snapshot {
	if s.ParentID == nil {
		return nil
	}
	return m.byID[*s.ParentID]
}

// ancestors yields s and its ancestors, newest first.
func (m *metadata) ancestors(s *snapshot) iter.Seq[*snapshot] {
	return func(yield func(*snapshot) bool) {
		for left := len(m.Snapshots); s != nil && left > 0 && yield(s); left-- {
			s = m.parent(s)
		}
	}
}

// schema returns the current schema, or nil if the metadata lacks it.
func (m *metadata) schema() *schema {
	if i := slices.IndexFunc(m.Schemas, func(s schema) bool { return s.ID == m.CurrentSchemaID }); i >= 0 {
		return &m.Schemas[i]
	}
	return nil
}

// number returns a property that is a number, or 0.
func (m *metadata) number(property string) int64 {
	n, _ := strconv.ParseInt(m.Properties[property], 10, 64)
	return n
}

// flag returns a property that is true or false.
func (m *metadata) flag(property string, unset bool) bool {
	if text, set := m.Properties[property]; set {
		return strings.EqualFold(text, "true")
	}
	return unset
}

// count returns a number in a snapshot's summary, or 0.
func (s *snapshot) count(name string) int64 {
	n, _ := strconv.ParseInt(s.Summary[name], 10, 64)
	return n
}
