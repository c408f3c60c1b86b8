package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
)

// A Backlog is some files, and their bytes.
type Backlog struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

func (b *Backlog) add(f filesource.AssignedFile, times int64) {
	b.Files, b.Bytes = b.Files+times, b.Bytes+times*f.Size
}

// A Status describes a whole cluster.
type Status struct {
	Workers []Presence `json:"workers"`
	// Backlog is what has been found and is not yet committed.
	Backlog Backlog `json:"backlog"`
	// Completed is when a replay finished, or zero.
	Completed time.Time `json:"completed,omitzero"`
}

// An overview is the lanes that have had files, and the item that is out in each.
type overview struct {
	lanes []int
	items map[int]*item
}

func (o *overview) load(ctx context.Context, store checkpoint.Store) error {
	return store.Scan(ctx, totalsTable, func(key string, _ []byte) error {
		input, _ := strconv.Atoi(strings.TrimPrefix(key, totalsKey)) // the first has no number
		r := newRoster(input, nil, store)
		err := r.loadItems(ctx)
		o.lanes = append(o.lanes, r.usedLanes()...)
		maps.Copy(o.items, r.items)
		return err
	})
}

// connectAsClient connects to a cluster without joining it, and reads the leader's items.
func connectAsClient(ctx context.Context, s *spec.Spec) (*cluster, *overview, error) {
	c, err := connect(s, zap.NewNop())
	if err != nil {
		return nil, nil, err
	}
	r := &overview{items: map[int]*item{}}
	err = c.withLane(ctx, rosterLane, true, func(store checkpoint.Store) error { return r.load(ctx, store) })
	if err == nil {
		err = c.openBuckets(ctx, false)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		err = fmt.Errorf("there is no cluster named %s at %s: say which with --name or -c", s.Name, job.Shown(s.Cluster))
	}
	if err != nil {
		c.conn.Close()
	}
	return c, r, err
}

// withLane calls use with a lane's state. With readOnly it skips a lane that does not exist yet.
func (c *cluster) withLane(ctx context.Context, lane int, readOnly bool, use func(checkpoint.Store) error) error {
	store, err := c.openLane(ctx, lane, readOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer store.Close()
	return use(store)
}

// Inspect describes a cluster, and visits its receipts in no order. It changes nothing.
func Inspect(ctx context.Context, s *spec.Spec, visit func(filesource.Receipt)) (*Status, error) {
	c, r, err := connectAsClient(ctx, s)
	if err != nil {
		return nil, err
	}
	defer c.conn.Close()
	status := new(Status)
	err = retryRequest(ctx, func(ctx context.Context) (err error) {
		status.Workers, err = c.workers(ctx)
		if err == nil {
			status.Completed, _, err = get[time.Time](ctx, c.state, completeKey)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, worker := range status.Workers {
		if worker.Leader {
			status.Backlog = worker.Found
		}
	}
	var mu sync.Mutex
	return status, eachLane(ctx, r.lanes, func(ctx context.Context, lane int) error {
		receipts, backlog, err := c.receiptsOf(ctx, lane, r.items[lane])
		mu.Lock()
		defer mu.Unlock()
		for _, receipt := range receipts {
			visit(receipt)
		}
		status.Backlog.Files += backlog.Files
		status.Backlog.Bytes += backlog.Bytes
		return err
	})
}

// receiptsOf returns a lane's receipts, with those of the files that wait in its item, if any.
func (c *cluster) receiptsOf(ctx context.Context, lane int, it *item) (receipts []filesource.Receipt, backlog Backlog, err error) {
	read := map[string]filesource.Receipt{}
	err = c.withLane(ctx, lane, true, func(store checkpoint.Store) error {
		return filesource.Receipts(ctx, store, func(receipt filesource.Receipt) error {
			receipts = append(receipts, receipt)
			if !receipt.Gone {
				read[receipt.Path] = receipt
			}
			return nil
		})
	})
	if it == nil {
		return receipts, backlog, err
	}
	for _, f := range it.Files {
		receipt, known := read[f.Path]
		if f.Version == 0 || receipt.Size == f.Size && (receipt.Status == "done" || receipt.Status == "failed") {
			continue
		}
		if !known {
			receipts = append(receipts, filesource.Receipt{Path: f.Path, Status: "waiting", Size: f.Size})
		}
		f.Size = max(0, f.Size-receipt.Bytes)
		backlog.add(f, 1)
	}
	return receipts, backlog, err
}
