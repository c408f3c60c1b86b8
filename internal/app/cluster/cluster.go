// Package cluster shares one pipeline among many processes, through JetStream.
//
// Every input file belongs to a lane. A lane is an ordinary state, with its own ledger
// and commits, and it is owned by the last worker that opened it. One worker, the
// leader, finds files, assigns each to a lane permanently, and queues items that name
// a lane and some of its files. A worker runs a job on those files, and reports back.
//
// Steps with state run in partitions, which are lanes too. The lanes of files send them their
// records through a shuffle, and the leader places them on workers.
//
// The queue, the reports, the placement and the leader's lease are only hints about who should act.
// The lanes alone record what has been done, and they refuse saves from a former owner.
package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/nats/natsstore"
)

const (
	// heartbeatPeriod is how often a worker shows that it is alive.
	heartbeatPeriod = time.Second
	// presenceTTL is how long a silent worker stays listed, and keeps the leader's lease.
	presenceTTL = 5 * time.Second
	// ackWait is how long a silent worker keeps its item. It is longer than presenceTTL,
	// so that the next worker can tell that this one has died.
	ackWait = 8 * time.Second
	// answerTimeout bounds one request, and retryLimit the repeats of one that must succeed.
	answerTimeout = 3 * time.Second
	retryLimit    = 30 * time.Second
)

// The keys that the state bucket has beside its lanes.
const (
	definitionKey = "pipeline"
	completeKey   = "complete"
	redoKey       = "redo"
	agreedPrefix  = "agreed-"
)

// A cluster is a connection to the buckets and the queue that a pipeline's workers share.
type cluster struct {
	spec *spec.Spec
	log  *zap.Logger
	conn *natsgo.Conn
	js   jetstream.JetStream
	// The keys of state are permanent, and those of presence expire.
	state, presence jetstream.KeyValue
}

func connect(s *spec.Spec, log *zap.Logger) (*cluster, error) {
	if err := job.CheckCluster(s); err != nil {
		return nil, job.Refuse(err)
	}
	connection := natsclient.Connection(job.Connection(s))
	conn, err := connection.Connect(s.Cluster)
	if err != nil {
		return nil, err
	}
	js, err := connection.JetStream(conn, jetstream.WithDefaultTimeout(answerTimeout))
	if err != nil {
		conn.Close()
		return nil, job.Refuse(err)
	}
	return &cluster{spec: s, log: log, conn: conn, js: js}, nil
}

func (c *cluster) named(kind string) string   { return job.ClusterName(c.spec, kind) }
func (c *cluster) subject(kind string) string { return "_STREAMER." + kind + "." + c.spec.Name }

// untilDenied returns a context that ends, with that as its cause, when the server denies
// this user a subject. A denied acknowledgement or report gives no other sign.
func (c *cluster) untilDenied(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(ctx)
	natsclient.OnDenied(c.conn, end)
	return ctx, end
}

// openBuckets finds the buckets or, for a worker, creates them.
func (c *cluster) openBuckets(ctx context.Context, create bool) (err error) {
	open := func(kind, description string, ttl time.Duration) (jetstream.KeyValue, error) {
		bucket, err := c.js.KeyValue(ctx, c.named(kind))
		if !create || !errors.Is(err, jetstream.ErrBucketNotFound) {
			return bucket, err
		}
		return natsclient.CreateReplicated(c.js, c.spec.NATS.Replicas, func(replicas int) (jetstream.KeyValue, error) {
			return c.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: c.named(kind), Description: description, TTL: ttl, Replicas: replicas})
		})
	}
	c.state, err = open("state", "State of a streamer cluster", 0)
	if err == nil {
		c.presence, err = open("workers", "Workers of a streamer cluster", presenceTTL)
	}
	return err
}

// openLane takes a lane over, unless it is only to be read.
func (c *cluster) openLane(ctx context.Context, lane int, readOnly bool) (*natsstore.Store, error) {
	return natsstore.Open(ctx, job.StateOf(c.spec), natsstore.Options{
		Connection: natsclient.Connection{Conn: c.conn, Domain: c.spec.NATS.Domain}, Lane: lane, ReadOnly: readOnly, Wait: !readOnly, Log: c.log,
	})
}

// requestPolicy repeats nearly every error, because a NATS cluster that is electing
// a leader, or creating a stream for two workers at once, refuses in many ways.
var requestPolicy = retry.Policy{
	Temporary: func(err error) bool {
		_, refused := errors.AsType[job.Refusal](err)
		return !refused
	},
	FirstPause: 10 * time.Millisecond, MaxPause: heartbeatPeriod, Limit: retryLimit,
}

// retryRequest repeats a request that must succeed, each try with its own timeout.
func retryRequest(ctx context.Context, try func(context.Context) error) error {
	return requestPolicy.Do(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		return try(ctx)
	})
}

// retryThroughOutage is retryRequest that also waits, for any time, while JetStream
// is unavailable, as a stream with one replica is during a restart of its server.
func (c *cluster) retryThroughOutage(ctx context.Context, try func(context.Context) error) error {
	policy := retry.Policy{
		Temporary: natsclient.IsTemporary, FirstPause: heartbeatPeriod, MaxPause: heartbeatPeriod,
		Observer: &retry.Outage{Name: "JetStream", Log: c.log, Down: new(atomic.Bool)},
	}
	return policy.Do(ctx, func(ctx context.Context) error { return retryRequest(ctx, try) })
}
