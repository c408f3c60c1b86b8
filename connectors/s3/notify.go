package s3

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/remote"
)

// A Feed delivers the messages in which a bucket announces its new objects. nats.Feed is one.
type Feed interface {
	// Check reaches the feed, and takes no message from it.
	Check(ctx context.Context) error
	// Follow delivers messages until ctx ends or something fails, and is then called again.
	//
	// It calls connected whenever it has begun or resumed listening, and says whether messages
	// may have been missed before. It calls take with each message. That reports whether
	// the message was a notification; a queue should keep those that were not.
	Follow(ctx context.Context, connected func(missed bool), take func(message []byte) bool) error
}

// feed returns nil if the client takes no notifications.
func (c *Client) feed() Feed {
	if c.config.Notify != "" {
		return queueFeed{c}
	}
	return c.config.Feed
}

// CheckNotify reaches Config.Notify or Config.Feed, if one is set, and takes no message from it.
func (c *Client) CheckNotify(ctx context.Context) error {
	feed := c.feed()
	if feed == nil {
		return nil
	}
	briefly := retry.Policy{
		Temporary:  func(err error) bool { return errors.Is(err, filestore.ErrUnavailable) },
		FirstPause: 10 * time.Millisecond, MaxTries: 5,
	}
	if err := briefly.Do(ctx, feed.Check); err != nil {
		return option.Errorf("--s3-notify %w", err)
	}
	return nil
}

// A notifier passes on a feed's notifications. They are only hints, and listings still
// decide what exists, so one may be lost, repeated or late.
type notifier struct {
	client *Client
	feed   Feed
}

// Notify restarts the feed after any error, since even a missing queue or permission can be put right.
func (n notifier) Notify(ctx context.Context, changed func(path string)) error {
	if _, err := n.client.connect(); err != nil {
		return err
	}
	l := &listener{log: n.client.config.Log, changed: changed}
	forEver := retry.Policy{FirstPause: 100 * time.Millisecond, MaxPause: 5 * time.Second}
	_ = forEver.Do(ctx, func(ctx context.Context) error { // it ends only with ctx
		err := n.feed.Follow(ctx, l.connected, l.take)
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			err = errors.New("the feed ended")
		}
		l.failed(err)
		return err
	})
	return nil
}

// A listener turns a feed's messages into hints, and logs when the feed fails and recovers.
type listener struct {
	log     *zap.Logger
	changed func(path string)
	foreign sync.Once

	mu      sync.Mutex
	failing bool
}

func (l *listener) failed(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.failing {
		l.failing = true
		l.log.Warn("notifications are unavailable; trying again, and new objects are found by listing meanwhile", zap.String("cause", cause.Error()))
	}
}

func (l *listener) connected(missed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failing {
		l.failing = false
		l.log.Info("notifications are available again")
	}
	if missed {
		l.changed("")
	}
}

func (l *listener) take(message []byte) bool {
	paths, ok := parseNotification(message)
	if !ok {
		l.foreign.Do(func() {
			l.log.Warn(option.Text("a message from --s3-notify is no bucket notification; such messages are left alone"))
		})
	}
	for _, path := range paths {
		l.changed(path)
	}
	return ok
}

// A notification has the fields of the messages of S3, MinIO, SNS and EventBridge.
type notification struct {
	Records []struct{ S3 notifiedObject }
	Detail  *notifiedObject // from EventBridge
	Message string          // from SNS, which wraps another notification
	Event   string          // from S3, when it tests a new queue
}

type notifiedObject struct {
	Bucket struct{ Name string }
	Object struct{ Key string }
}

// parseNotification returns the objects that a message is about, and whether it is a notification.
func parseNotification(message []byte) (paths []string, ok bool) {
	var n notification
	if json.Unmarshal(message, &n) != nil {
		return nil, false
	}
	if n.Message != "" {
		return parseNotification([]byte(n.Message))
	}
	if n.Detail != nil {
		n.Records = append(n.Records, struct{ S3 notifiedObject }{*n.Detail})
	}
	for _, record := range n.Records {
		key, err := url.QueryUnescape(record.S3.Object.Key)
		if err != nil || key == "" || record.S3.Bucket.Name == "" {
			continue
		}
		ok = true
		if !remote.IsFolderMarker(key) {
			paths = append(paths, location{record.S3.Bucket.Name, key}.String())
		}
	}
	return paths, ok || n.Event == "s3:TestEvent"
}
