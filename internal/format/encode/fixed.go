package encode

import (
	"fmt"
	"io"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

// A FixedSpool writes blocks as the spool of one Parquet file whose columns are given.
type FixedSpool struct {
	to      io.Writer
	layout  *outputLayout
	chunker chunker
}

// NewFixedSpool starts a spool.
func NewFixedSpool(to io.Writer, table parquet.Table) (*FixedSpool, error) {
	s := &FixedSpool{to: to, layout: newParquetLayout(table, columnRules{closed: true})}
	_, err := io.WriteString(to, s.layout.Header)
	return s, err
}

// Write adds a block's rows. It fails if a value has no place.
func (s *FixedSpool) Write(block record.Block) error {
	if len(block.Rows) == 0 {
		return nil
	}
	s.chunker.reset()
	prepared := outputBlock{Block: block, formatName: format.Parquet, names: block.Names()}
	s.chunker.draft(&prepared, s.layout)
	switch draft := prepared.draft; {
	case len(draft.Rejects) > 0:
		return draft.Rejects[0]
	case draft.drift.NeedsColumn && s.layout.parquet.table.Rescue == parquet.NoRescue:
		return fmt.Errorf("the values of %q do not fit the table's columns", draft.drift.Paths)
	}
	for _, chunk := range prepared.draft.Items {
		if _, err := s.to.Write(chunk.Data); err != nil {
			return err
		}
	}
	return nil
}
