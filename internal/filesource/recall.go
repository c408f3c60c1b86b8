package filesource

import (
	"context"
	"path"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// A Recall tells how a source has read its files, for the rejects that do not say so themselves.
type Recall struct {
	ledger *ledger.Ledger
	roots  []*discover.Root
}

// LoadRecall reads the saved ledger of a file source's stage.
func LoadRecall(ctx context.Context, stage *flow.Stage, input Input) (*Recall, error) {
	finder := input.finder(zap.NewNop(), new(flow.StageStats))
	if err := finder.Resolve(ctx); err != nil {
		return nil, err
	}
	l, err := ledger.Load(ctx, stage.Pipeline().Store(), stage.Table())
	return &Recall{l, finder.Roots}, err
}

// Dialect returns that of the file with bad records at a path, or "" if it is not known or if
// there were several. It also fills in what else it knows of the file.
func (r *Recall) Dialect(file *flow.File) (dialect string) {
	name := ledgerPath(file.Path)
	if root := discover.RootOf(r.roots, name); root != nil {
		file.Fields = root.Fields(path.Dir(name))
	}
	for _, e := range r.ledger.EntriesAt(name) {
		if e.Rejected == 0 {
			continue
		}
		if dialect != "" && dialect != e.Dialect {
			return ""
		}
		dialect, file.Modified = e.Dialect, time.UnixMilli(e.Committed)
	}
	return dialect
}
