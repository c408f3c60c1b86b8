package iceberg

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

// An object is a part of a request to the catalog.
type object = map[string]any

// refIs requires that a branch or tag has not moved, or still does not exist.
func (m *metadata) refIs(name string) object {
	requirement := object{"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": nil}
	if r, exists := m.Refs[name]; exists {
		requirement["snapshot-id"] = r.SnapshotID
	}
	return requirement
}

// update changes a table if some requirements hold, and fails with ErrConflict otherwise.
// The request is repeated if its reply is lost, so it may conflict with itself.
func (b *backend) update(ctx context.Context, base *version, requirements, updates []object) error {
	var reply struct {
		Metadata *struct {
			Log []metadataFile `json:"metadata-log"`
		}
	}
	err := b.call(ctx, http.MethodPost, b.tablePath(), object{
		"identifier":   object{"namespace": b.name.Namespace, "name": b.name.Table},
		"requirements": append(requirements, object{"type": "assert-table-uuid", "uuid": base.UUID}),
		"updates":      updates,
	}, &reply)
	switch {
	case hasStatus(err, http.StatusConflict):
		return table.ErrConflict
	case err == nil && reply.Metadata == nil:
		return errors.New("the catalog's reply to a commit lacks the table's metadata")
	case err == nil && len(reply.Metadata.Log) > 0:
		b.deleteOldMetadata(ctx, base, reply.Metadata.Log)
	}
	return err
}

// deleteOldMetadata deletes the metadata files that have left the table's log of them, if
// the table asks for that. Not every catalog does it by itself.
func (b *backend) deleteOldMetadata(ctx context.Context, base *version, log []metadataFile) {
	if !base.flag(deleteMetadataProperty, false) || !base.flag(gcProperty, true) {
		return
	}
	var paths []string
	for _, old := range base.MetadataLog[:max(0, slices.Index(base.MetadataLog, log[0]))] {
		if path := base.path(old.Path); base.owns(path) {
			paths = append(paths, path)
		}
	}
	if err := base.Delete(ctx, paths...); err != nil {
		b.log.Debug("cannot delete old metadata files", zap.Error(err))
	}
}

const deleteMetadataProperty = "write.metadata.delete-after-commit.enabled"

func (b *backend) Reserve(ctx context.Context, base *table.Snapshot, wanted table.Definition) (*table.Snapshot, error) {
	var err error
	if v, exists := base.Handle.(*version); exists {
		err = b.addColumns(ctx, v, wanted.Columns)
	} else {
		err = b.create(ctx, wanted)
	}
	if err != nil {
		return nil, err
	}
	// A catalog may assign other ids, and some report success if the table already exists.
	s, err := b.Load(ctx)
	switch {
	case err != nil:
		return nil, err
	case !s.Exists:
		return nil, errors.New("the catalog does not show the table that it has just changed")
	case !startsWith(s.Columns, wanted.Columns, true):
		return nil, table.ErrConflict
	}
	return s, nil
}

// startsWith compares names only if named is set, since those of a list's or map's parts do not count.
func startsWith(columns, start []table.Column, named bool) bool {
	return len(columns) >= len(start) && slices.EqualFunc(columns[:len(start)], start, func(a, b table.Column) bool {
		return a.Type.Kind == b.Type.Kind && (!named || a.Name == b.Name) && startsWith(a.Parts, b.Parts, a.Type.Kind == types.Struct)
	})
}

func (b *backend) addColumns(ctx context.Context, base *version, columns []table.Column) error {
	next, lastID := *base.schema(), base.LastColumnID
	next.Fields = extend(next.Fields, columns, &lastID)
	if lastID == base.LastColumnID {
		return nil
	}
	for _, s := range base.Schemas {
		next.ID = max(next.ID, s.ID+1)
	}
	const justAdded = -1
	return b.update(ctx, base, []object{
		{"type": "assert-current-schema-id", "current-schema-id": base.CurrentSchemaID},
		{"type": "assert-last-assigned-field-id", "last-assigned-field-id": base.LastColumnID},
	}, []object{
		{"action": "add-schema", "schema": next, "last-column-id": lastID},
		{"action": "set-current-schema", "schema-id": justAdded},
	})
}

func (b *backend) create(ctx context.Context, wanted table.Definition) error {
	fields, spec := extend(nil, wanted.Columns, new(0)), partitionSpec{Fields: []partitionField{}}
	for i, name := range wanted.PartitionBy {
		source := fieldAt(fields, []string{name})
		if source == nil {
			return fmt.Errorf("it has no column %q to partition by", name)
		}
		spec.Fields = append(spec.Fields, partitionField{SourceID: source.ID, ID: firstPartitionID + i, Name: name, Transform: identity})
	}
	if err := b.createNamespace(ctx, b.name.Namespace); err != nil {
		return fmt.Errorf("creating its namespace: %w", err)
	}
	err := b.call(ctx, http.MethodPost, namespacePath(b.name.Namespace)+"/tables", object{
		"name": b.name.Table, "schema": schema{Type: "struct", Fields: fields}, "partition-spec": spec, "stage-create": false,
		"properties": map[string]string{"format-version": "2", createdProperty: "true", deleteMetadataProperty: "true"},
	}, nil)
	if hasStatus(err, http.StatusConflict) {
		return nil // Reserve finds out what is there
	}
	return err
}

// createNamespace makes a namespace and its parents, where they are missing.
func (b *backend) createNamespace(ctx context.Context, levels []string) error {
	if len(levels) == 0 {
		return nil
	}
	// The right to create tables need not include that to look at their namespace.
	if err := b.call(ctx, http.MethodGet, namespacePath(levels), nil, nil); hasStatus(err, http.StatusForbidden) {
		return nil
	} else if !hasStatus(err, http.StatusNotFound) {
		return err
	}
	if err := b.createNamespace(ctx, levels[:len(levels)-1]); err != nil {
		return err
	}
	err := b.call(ctx, http.MethodPost, "namespaces", object{"namespace": levels, "properties": object{}}, nil)
	if hasStatus(err, http.StatusConflict) {
		return nil
	}
	return err
}
