package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
)

// A bucket is a lane's share of a key-value bucket. The keys are:
//
//	state.id                  the Owner.ID of every lane
//	state.LANE.log.N          the journal's entries
//	state.LANE.part.NAME.N    the pieces of an entry that is too large for one key
//	state.LANE.blob.NAME.N    the pieces of a blob
//
// Others may use the keys that do not start with "state.".
type bucket struct {
	*stream
	lane       int
	root, keys string // the subjects of "state." and of "state.LANE."
	pieceSize  int
}

// A piece is at most maxPiece, less pieceOverhead for its headers and an entry's first lines.
const maxPiece, pieceOverhead = 256 << 10, 768

var bucketName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

var (
	errNoState   = fmt.Errorf("no pipeline has run with it: %w", fs.ErrNotExist)
	errStateLost = errors.New("the server has lost state that it had acknowledged: restore the bucket, or start with a new one and a new --name")
	errConflict  = errors.New("another write came first")
)

func openBucket(ctx context.Context, at address, options StoreOptions) (*bucket, error) {
	if !bucketName.MatchString(at.path) {
		return nil, errors.New("name a bucket of letters, digits, - and _, as in --state nats://HOST:PORT/orders")
	}
	b := &bucket{lane: options.Lane, root: "$KV." + at.path + ".state."}
	b.keys = b.root + strconv.Itoa(b.lane) + "."
	d := dialer{Connection: options.Connection, at: at, log: options.Log, patient: options.Wait}
	_, err := d.dial(ctx, func(ctx context.Context, l *link) error { return b.attach(ctx, l, at.path, options) })
	return b, err
}

// attach finds or creates the bucket's stream, and makes sure that it keeps what it is given.
func (b *bucket) attach(ctx context.Context, l *link, name string, options StoreOptions) (err error) {
	if err := l.requireServer(11, "state in NATS"); err != nil {
		return err
	}
	b.stream, err = l.openStream(ctx, "KV_"+name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if options.ReadOnly {
			return errNoState
		}
		b.stream, err = createBucket(ctx, l, name, options.Replicas)
	}
	if err != nil {
		return err
	}
	if b.Config.MaxAge > 0 || b.Config.Discard != jetstream.DiscardNew || b.Config.DenyPurge {
		return errors.New("the bucket expires or discards values, or cannot be purged: name one without a TTL, or a new one")
	}
	limit, err := b.maxMessage()
	if b.pieceSize = int(min(limit, maxPiece)) - pieceOverhead; err == nil && b.pieceSize <= 0 {
		return errors.New("the bucket's values are limited to less than 1 KiB: raise that, or name a new one")
	}
	return err
}

func createBucket(ctx context.Context, l *link, name string, replicas int) (*stream, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{
		Bucket: name, Description: "State of a streamer pipeline", Replicas: cmp.Or(replicas, l.replicas()),
	})
	if err != nil && !errors.Is(err, jetstream.ErrBucketExists) {
		return nil, err
	}
	return l.openStream(ctx, "KV_"+name)
}

// last returns the newest message under a subject, or nil.
func (b *bucket) last(ctx context.Context, subject string) (message *stored, err error) {
	err = b.retry(ctx, func() (err error) {
		message, err = b.get(ctx, query{LastUnder: subject})
		return b.unlessGone(err)
	})
	return message, err
}

// unlessGone gives up on a bucket that a single server says it does not have.
func (b *bucket) unlessGone(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) && b.conn.IsConnected() && b.replicas() == 1 {
		return errStateLost
	}
	return err
}

// put stores a message, and returns errConflict if its header expects otherwise.
// The conflict may be with this very message, if its answer was lost.
func (b *bucket) put(ctx context.Context, message *nats.Msg) (seq uint64, err error) {
	err = b.retry(ctx, func() error {
		ack, err := b.request(ctx, message)
		seq = ack.Seq
		switch {
		case hasCode(err, codeWriteInFlight):
			return temporary{err}
		case hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence):
			return errConflict
		case errors.Is(err, nats.ErrNoResponders):
			if _, err := b.openStream(ctx, b.Config.Name); err != nil {
				return b.unlessGone(err)
			}
		}
		return err
	})
	return seq, err
}

// expecting is the header of a write that needs the newest message under filter to be seq.
func expecting(filter string, seq uint64) nats.Header {
	return nats.Header{
		jetstream.ExpectedLastSubjSeqHeader:     {strconv.FormatUint(seq, 10)},
		jetstream.ExpectedLastSubjSeqSubjHeader: {filter},
	}
}

func (b *bucket) purge(ctx context.Context, options ...jetstream.StreamPurgeOpt) error {
	return b.retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		return b.api.Purge(ctx, options...)
	})
}

// ownerID returns the id that the bucket's lanes share, choosing it if this is the first.
func (b *bucket) ownerID(ctx context.Context) (string, error) {
	subject := b.root + "id"
	for {
		saved, err := b.last(ctx, subject)
		if err != nil {
			return "", err
		}
		if saved != nil {
			return string(saved.data), nil
		}
		_, err = b.put(ctx, &nats.Msg{Subject: subject, Header: expecting(subject, 0), Data: []byte(checkpoint.NewOwner().ID)})
		if err != nil && !errors.Is(err, errConflict) {
			return "", err
		}
	}
}
