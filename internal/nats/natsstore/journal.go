package natsstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A journal is a lane's saves, as numbered entries. Each is written on condition
// that the previous one is still the lane's newest, so one round trip both saves
// and detects a takeover. From time to time a snapshot replaces the entries before it.
type journal struct {
	bucket *bucket
	owner  checkpoint.Owner
	token  string

	number, seq uint64 // the number and the stream sequence of the newest entry
	weight      int    // the cost, in bytes, of loading the entries since the snapshot
}

// An entry is stored as a line with its owner's record, a line of JSON, and then
// its delta, unless that is in pieces.
type entry struct {
	// Token tells apart two processes that claim the same epoch.
	Token  string
	Number uint64
	// Snapshot says that the delta applies to empty tables.
	Snapshot bool `json:",omitempty"`
	// Pieces is the key of a delta that is too large for the entry.
	Pieces string `json:",omitempty"`

	owner checkpoint.Owner
	delta []byte
}

// entryWeight is what an entry costs to load beyond its size, in bytes.
const entryWeight = 4 << 10

func newJournal(b *bucket) journal { return journal{bucket: b, token: rand.Text()[:12]} }

func (j *journal) filter() string { return j.bucket.keys + "log.*" }

func parseEntry(message *natsclient.Message) (e entry, err error) {
	record, rest, _ := bytes.Cut(message.Data, []byte("\n"))
	e.owner, err = checkpoint.ParseOwner(record)
	if err != nil {
		return e, err
	}
	line, delta, _ := bytes.Cut(rest, []byte("\n"))
	if json.Unmarshal(line, &e) != nil {
		return e, checkpoint.ErrDamaged
	}
	e.delta = delta
	return e, nil
}

// newest returns the lane's newest entry and its sequence, which is 0 if there is none.
func (j *journal) newest(ctx context.Context) (e entry, seq uint64, err error) {
	message, err := j.bucket.last(ctx, j.filter())
	if message == nil {
		return e, 0, err
	}
	e, err = parseEntry(message)
	return e, message.Seq, err
}

// claim starts a new epoch. It comes before load, because tables loaded while
// the previous owner is still saving would always be out of date.
func (j *journal) claim(ctx context.Context) error {
	for {
		last, seq, err := j.newest(ctx)
		if err == nil && seq == 0 {
			last.owner.ID, err = j.bucket.ownerID(ctx)
		}
		if err != nil {
			return err
		}
		j.owner = checkpoint.Owner{ID: last.owner.ID, Lane: j.bucket.lane, Epoch: last.owner.Epoch + 1}
		j.number, j.seq = last.Number, seq
		if err := j.append(ctx, nil, seq == 0); !errors.Is(err, checkpoint.ErrFenced) {
			return err
		}
	}
}

func (j *journal) append(ctx context.Context, delta []byte, snapshot bool) error {
	e := entry{Token: j.token, Number: j.number + 1, Snapshot: snapshot}
	j.weight += len(delta) + entryWeight
	if len(delta) > j.bucket.pieceSize {
		e.Pieces = fmt.Sprintf("part.%s-%d", j.token, e.Number)
		pieces := j.bucket.newPieceWriter(ctx, e.Pieces)
		if _, err := pieces.Write(delta); err != nil {
			return err
		}
		if err := pieces.Close(); err != nil {
			return err
		}
		delta = nil
	}
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	seq, err := j.bucket.put(ctx, &nats.Msg{
		Subject: fmt.Sprint(j.bucket.keys, "log.", e.Number), Header: expectLast(j.filter(), j.seq),
		Data: bytes.Join([][]byte{j.owner.Record(), line, delta}, []byte("\n")),
	})
	if errors.Is(err, errConflict) {
		seq, err = j.resolveConflict(ctx)
	}
	if err != nil {
		return err
	}
	j.number, j.seq = e.Number, seq
	return j.bucket.Retry(ctx, func() error { return j.bucket.Sync(ctx) })
}

// resolveConflict finds out why an entry was refused. If an earlier try had stored
// it, and only the reply was lost, it returns the entry's sequence.
func (j *journal) resolveConflict(ctx context.Context) (seq uint64, err error) {
	last, seq, err := j.newest(ctx)
	switch {
	case err != nil:
		return 0, err
	case seq <= j.seq:
		return 0, errStateLost
	case last.Token != j.token:
		return 0, checkpoint.ErrFenced
	}
	return seq, nil
}

// snapshotDue reports whether the entries since the last snapshot cost more than a new
// one of this size. Snapshots therefore at most double what is written.
func (j *journal) snapshotDue(size int) bool { return j.weight > size+128*entryWeight }

func (j *journal) compact(ctx context.Context, snapshot []byte) error {
	previous := j.seq
	if err := j.append(ctx, snapshot, true); err != nil {
		return err
	}
	j.weight = 0
	// The purge stops at a sequence, so that a delayed one cannot remove a later owner's entries.
	for _, filter := range []string{j.filter(), j.bucket.keys + "part.>"} {
		if err := j.bucket.purge(ctx, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeSequence(previous+1)); err != nil {
			return err
		}
	}
	return nil
}

// load returns the tables as of the claim or, if readOnly, as of now.
func (j *journal) load(ctx context.Context, readOnly bool) (tables, error) {
	for {
		last, seq, err := j.newest(ctx)
		switch {
		case err != nil:
			return tables{}, err
		case seq == 0:
			return tables{}, errNoState
		case readOnly:
			j.owner, j.number, j.seq = last.owner, last.Number, seq
		case seq != j.seq:
			return tables{}, checkpoint.ErrFenced
		}
		loaded, err := j.replay(ctx)
		if !errors.Is(err, checkpoint.ErrDamaged) {
			return loaded, err
		}
		// Entries are also missing if the owner has compacted them meanwhile.
		if _, now, newestErr := j.newest(ctx); newestErr != nil || now == seq {
			return tables{}, err
		}
	}
}

func (j *journal) replay(ctx context.Context) (tables, error) {
	var entries []entry
	cursor := &natsclient.Cursor{Filter: j.filter(), End: j.seq, Visit: func(message *natsclient.Message, _ uint64) error {
		e, err := parseEntry(message)
		if e.Snapshot {
			entries = entries[:0]
		}
		entries = append(entries, e)
		return err
	}}
	if err := j.bucket.Retry(ctx, func() error { return j.bucket.Scan(ctx, cursor) }); err != nil {
		return tables{}, err
	}
	if len(entries) == 0 || !entries[0].Snapshot || entries[0].Number+uint64(len(entries))-1 != j.number {
		return tables{}, checkpoint.ErrDamaged
	}
	loaded := tables{values: map[string]map[string][]byte{}}
	j.weight = 0
	for _, e := range entries {
		var err error
		if e.Pieces != "" {
			e.delta, err = io.ReadAll(j.bucket.newPieceReader(ctx, e.Pieces))
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = checkpoint.ErrDamaged
		}
		if err == nil {
			err = loaded.apply(e.delta)
		}
		if err != nil {
			return tables{}, err
		}
		if !e.Snapshot {
			j.weight += len(e.delta) + entryWeight
		}
	}
	return loaded, nil
}
