package tabletest

import (
	"bytes"
	"context"
	"fmt"

	"github.com/parquet-go/parquet-go"
	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/table/delta"
)

// LoadDelta returns the newest version of a Delta table, and its files. A nil store is
// the local file system.
func LoadDelta(store filestore.WritableStore, path string) (*table.Snapshot, []table.File, error) {
	at, err := delta.Opener(store, path)(filesink.QuickRetrier(), zap.NewNop()).Load(context.Background())
	if err != nil {
		return nil, nil, err
	}
	files, err := at.Files(context.Background(), nil)
	return at, files, err
}

// ReadDelta returns the rows of a Delta table that streamer wrote, without another engine.
// It has none if it does not exist.
func ReadDelta[T any](store filestore.WritableStore, path string) (rows []T, err error) {
	at, files, err := LoadDelta(store, path)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		content, err := at.Store.Read(context.Background(), file.Path)
		if err != nil {
			return nil, err
		}
		more, err := parquet.Read[T](bytes.NewReader(content), file.Size)
		if err != nil || int64(len(more)) != file.Rows {
			return nil, fmt.Errorf("%s has %d of its %d rows: %w", file.Path, len(more), file.Rows, err)
		}
		rows = append(rows, more...)
	}
	return rows, nil
}
