package s3

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"sync"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/nats"
)

// notifiedBuckets takes notifications as hints only. Listings stay the truth, so
// a notification may be lost, repeated or late.
type notifiedBuckets struct{ buckets }

func (b notifiedBuckets) Traits() filestore.Traits {
	traits := b.buckets.Traits()
	traits.Poll = notifiedPoll
	return traits
}

func (b notifiedBuckets) Notify(ctx context.Context, changed func(path string)) error {
	warn := sync.OnceFunc(func() {
		b.client.config.Log.Warn("a message from --s3-notify is no bucket notification; such messages are left alone")
	})
	return b.client.withFeed(func(f feed, s *session) error {
		return f.follow(ctx, s, func() { changed("") }, func(message []byte) bool {
			paths, ok := parseNotification(message)
			if !ok {
				warn()
			}
			for _, path := range paths {
				changed(path)
			}
			return ok
		})
	})
}

// CheckNotify reaches Config.Notify, if that is set, and takes no message from it.
func (c *Client) CheckNotify(ctx context.Context) error {
	if c.config.Notify == "" {
		return nil
	}
	return c.withFeed(func(f feed, s *session) error { return f.check(ctx, s) })
}

func (c *Client) withFeed(use func(feed, *session) error) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	f, err := newFeed(c.config)
	if err == nil {
		err = use(f, s)
	}
	if err != nil {
		return fmt.Errorf("--s3-notify %s: %w", nats.Redact(c.config.Notify), err)
	}
	return nil
}

// A notification is the union of what S3, MinIO, SNS and EventBridge send.
type notification struct {
	Records []struct{ S3 mention }
	Detail  *mention // EventBridge's
	Message string   // SNS wraps another notification
	Event   string   // S3's test
}

type mention struct {
	Bucket struct{ Name string }
	Object struct{ Key string }
}

// parseNotification returns the objects that a message is about.
func parseNotification(message []byte) (paths []string, ok bool) {
	var n notification
	if json.Unmarshal(message, &n) != nil {
		return nil, false
	}
	if n.Message != "" {
		return parseNotification([]byte(n.Message))
	}
	if n.Detail != nil {
		n.Records = append(n.Records, struct{ S3 mention }{*n.Detail})
	}
	for _, record := range n.Records {
		if key, err := url.QueryUnescape(record.S3.Object.Key); err == nil && key != "" && record.S3.Bucket.Name != "" {
			if ok = true; !isFolderMarker(key) {
				paths = append(paths, location{record.S3.Bucket.Name, key}.String())
			}
		}
	}
	return paths, ok || n.Event == "s3:TestEvent"
}
