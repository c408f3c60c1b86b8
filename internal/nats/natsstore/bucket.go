package natsstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// A bucket is one lane's part of a key-value bucket. The keys are:
//
//	state.id                  the Owner.ID of every lane
//	state.LANE.log.N          the journal's entries
//	state.LANE.part.NAME.N    the pieces of an entry that is too large for one key
//	state.LANE.blob.NAME.N    the pieces of a blob
//
// Others may use the keys that do not start with "state.".
type bucket struct {
	*natsclient.Stream
	lane       int
	root, keys string // the subject prefixes of the keys "state." and "state.LANE."
	pieceSize  int
}

// A piece is at most maxPiece, less pieceOverhead for its headers and an entry's first lines.
const maxPiece, pieceOverhead = 256 << 10, 768

// codeWriteInFlight is JetStream's refusal of a conditional write while an earlier one is being replicated.
const codeWriteInFlight jetstream.ErrorCode = 10164

var bucketName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

var (
	errNoState   = fmt.Errorf("no pipeline has run with it: %w", fs.ErrNotExist)
	errStateLost = option.Error("the server has lost state that it had acknowledged: restore the bucket, or start with a new one and a new --name")
	errConflict  = errors.New("another write came first")
)

func openBucket(ctx context.Context, address natsclient.Address, options Options) (*bucket, error) {
	if !bucketName.MatchString(address.Path) {
		return nil, errors.New("name a bucket of letters, digits, - and _, as in nats://HOST:PORT/orders")
	}
	b := &bucket{lane: options.Lane, root: "$KV." + address.Path + ".state."}
	b.keys = b.root + strconv.Itoa(b.lane) + "."
	dialer := natsclient.Dialer{Connection: options.Connection, Address: address, Log: options.Log, Down: options.Down, Wait: options.Wait}
	_, err := dialer.Dial(ctx, func(ctx context.Context, client *natsclient.Client) error {
		return b.attach(ctx, client, address.Path, options)
	})
	return b, err
}

// attach finds or creates the bucket's stream, and makes sure that it keeps what it is given.
func (b *bucket) attach(ctx context.Context, client *natsclient.Client, name string, options Options) (err error) {
	if err := client.RequireServer(11, "state in NATS"); err != nil {
		return err
	}
	b.Stream, err = client.OpenStream(ctx, "KV_"+name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if options.ReadOnly {
			return errNoState
		}
		b.Stream, err = createBucket(ctx, client, name, options.Replicas)
	}
	if err != nil {
		return err
	}
	if b.Config.MaxAge > 0 || b.Config.Discard != jetstream.DiscardNew || b.Config.DenyPurge {
		return errors.New("the bucket expires or discards values, or cannot be purged: name one without a TTL, or a new one")
	}
	if len(b.StoredAs(b.root+">")) > 1 {
		return errors.New("the bucket has a subject_transform, which would store the state under other keys: name one without, or a new one")
	}
	limit, err := b.MaxMessage()
	if err != nil {
		return err
	}
	b.pieceSize = int(min(limit, maxPiece)) - pieceOverhead
	if b.pieceSize <= 0 {
		return errors.New("the bucket's values are limited to less than 1 KiB: raise that, or name a new one")
	}
	return nil
}

func createBucket(ctx context.Context, client *natsclient.Client, name string, replicas int) (*natsclient.Stream, error) {
	_, err := natsclient.CreateReplicated(client.JS, replicas, func(replicas int) (jetstream.KeyValue, error) {
		return natsclient.Call(ctx, client, func(ctx context.Context) (jetstream.KeyValue, error) {
			return client.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Description: "State of a streamer pipeline", Replicas: replicas})
		})
	})
	if err != nil && !errors.Is(err, jetstream.ErrBucketExists) {
		return nil, err
	}
	return client.OpenStream(ctx, "KV_"+name)
}

// last returns the newest message under a subject, or nil.
func (b *bucket) last(ctx context.Context, subject string) (message *natsclient.Message, err error) {
	err = b.Retry(ctx, func() (err error) {
		message, err = b.Get(ctx, natsclient.Query{LastUnder: subject})
		return b.checkDeleted(err)
	})
	return message, err
}

// checkDeleted turns "stream not found" from a standalone server into errStateLost. In
// a cluster that error stays temporary, since a server that is starting gives it too.
func (b *bucket) checkDeleted(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) && b.Conn.IsConnected() && b.Standalone() {
		return errStateLost
	}
	return err
}

// put stores a message, and returns errConflict if the condition in its header fails.
// That also happens when an earlier try stored the message and its reply was lost.
func (b *bucket) put(ctx context.Context, message *nats.Msg) (seq uint64, err error) {
	if b.JS.Options().Domain != "" { // $KV subjects do not cross into another domain without its prefix
		message.Subject = b.APISubject(message.Subject)
	}
	err = b.Retry(ctx, func() error {
		ack, err := b.Request(ctx, message)
		seq = ack.Seq
		switch {
		case natsclient.HasCode(err, codeWriteInFlight):
			return natsclient.Temporary(err)
		case natsclient.HasCode(err, jetstream.JSErrCodeStreamWrongLastSequence):
			return errConflict
		case errors.Is(err, nats.ErrNoResponders):
			if _, err := b.OpenStream(ctx, b.Config.Name); err != nil {
				return b.checkDeleted(err)
			}
		}
		return err
	})
	return seq, err
}

// expectLast returns the header of a write that succeeds only if the newest message under filter has sequence seq.
func expectLast(filter string, seq uint64) nats.Header {
	return nats.Header{
		jetstream.ExpectedLastSubjSeqHeader:     {strconv.FormatUint(seq, 10)},
		jetstream.ExpectedLastSubjSeqSubjHeader: {filter},
	}
}

func (b *bucket) purge(ctx context.Context, options ...jetstream.StreamPurgeOpt) error {
	return b.Retry(ctx, func() error {
		_, err := natsclient.Call(ctx, b.Client, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, b.API.Purge(ctx, options...)
		})
		return err
	})
}

// ownerID returns the id that the bucket's lanes share, and chooses it if the bucket is new.
func (b *bucket) ownerID(ctx context.Context) (string, error) {
	subject := b.root + "id"
	for {
		saved, err := b.last(ctx, subject)
		if err != nil {
			return "", err
		}
		if saved != nil {
			return string(saved.Data), nil
		}
		_, err = b.put(ctx, &nats.Msg{Subject: subject, Header: expectLast(subject, 0), Data: []byte(checkpoint.NewOwner().ID)})
		if err != nil && !errors.Is(err, errConflict) {
			return "", err
		}
	}
}
