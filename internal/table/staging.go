package table

import (
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink"
)

// Staging implements filesink.Table. A table of a catalog has no place until it is created.
func (w *writer) Staging() (*filesink.Client, string) {
	at := w.latest.Load()
	return at.Store, filestore.Join(at.Root, changesFolder+"staged")
}
