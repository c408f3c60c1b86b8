package natsclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/base/option"
)

// An OutputStream is the stream that an output publishes to.
type OutputStream struct {
	*Stream
	// ToAllowBatches is empty if the output can use atomic batches. Otherwise it tells
	// the user what to change.
	ToAllowBatches string
}

// Batches reports whether the output can use atomic batches.
func (s *OutputStream) Batches() bool { return s.ToAllowBatches == "" }

// FindOutputStream returns the stream that takes all subjects under filter, or nil if
// one has to be created.
func (c *Client) FindOutputStream(ctx context.Context, filter string) (*OutputStream, error) {
	s, err := c.findStream(ctx, filter)
	if s == nil {
		return nil, err
	}
	return s.asOutput(ctx, filter)
}

func (s *Stream) asOutput(ctx context.Context, filter string) (*OutputStream, error) {
	name := s.Config.Name
	switch {
	case !s.takesAll(filter):
		return nil, fmt.Errorf("stream %s stores only part of %s: add that subject to it (nats stream edit), or choose another", name, filter)
	case s.Config.Sealed || s.Config.NoAck:
		return nil, fmt.Errorf("stream %s is sealed or acknowledges nothing: choose another subject", name)
	case !s.Config.AllowAtomicPublish:
		return &OutputStream{s, "nats stream edit " + name + " --allow-batch"}, nil
	}
	switch other, err := s.dropsRepublishedBatches(ctx, filter); {
	case err != nil:
		return nil, err
	case other != "":
		return &OutputStream{s, fmt.Sprintf("make %s a source of stream %s, which drops the batches that it gets by republish", name, other)}, nil
	}
	return &OutputStream{Stream: s}, nil
}

// dropsRepublishedBatches returns the name of a stream that would drop what s republishes
// of filter, or "". Republished messages keep their batch headers, so another stream
// stores them only if it allows batches and gets every message of each.
func (s *Stream) dropsRepublishedBatches(ctx context.Context, filter string) (string, error) {
	republish := s.Config.RePublish
	if republish == nil {
		return "", nil
	}
	stored := s.StoredAs(filter)
	for _, subject := range stored {
		republished := transformFilter(subject, republish.Source, republish.Destination)
		if republished == "" {
			continue
		}
		other, err := s.findStream(ctx, republished)
		if err != nil {
			return "", err
		}
		getsAll := other != nil && len(stored) == 1 && Covers(cmp.Or(republish.Source, ">"), subject) && other.takesAll(republished)
		if other != nil && (!getsAll || !other.Config.AllowAtomicPublish) {
			return other.Config.Name, nil
		}
	}
	return "", nil
}

// CreateOutputStream creates a stream for filter that discards nothing. replicas may be 0.
func (c *Client) CreateOutputStream(ctx context.Context, filter string, replicas int) (*OutputStream, error) {
	config := jetstream.StreamConfig{
		Name: streamName(filter), Description: "Created by streamer", Subjects: []string{filter},
		Discard: jetstream.DiscardNew, AllowAtomicPublish: c.RequireServer(12, "an atomic batch") == nil,
	}
	create := func(replicas int) (jetstream.Stream, error) {
		config.Replicas = replicas
		return Call(ctx, c, func(ctx context.Context) (jetstream.Stream, error) { return c.JS.CreateStream(ctx, config) })
	}
	_, err := CreateReplicated(c.JS, replicas, create)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		config.Name += "_" + Digest(6, filter)
		_, err = CreateReplicated(c.JS, replicas, create)
	}
	if HasCode(err, codeSubjectOverlap) { // another publisher has just created one, which the next try finds
		return nil, Temporary(err)
	}
	if err != nil {
		return nil, option.Errorf("creating stream %s for %s: %w; check --nats-replicas, or create the stream yourself", config.Name, filter, err)
	}
	c.Log.Info("created a stream", zap.String("stream", config.Name), zap.String("subjects", filter), zap.Int("replicas", config.Replicas))
	s, err := c.OpenStream(ctx, config.Name)
	if err != nil {
		return nil, err
	}
	return s.asOutput(ctx, filter)
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// streamName turns orders.* into ORDERS.
func streamName(filter string) string {
	name := strings.ToUpper(strings.Trim(notInName.ReplaceAllString(filter, "_"), "_"))
	return cmp.Or(name[:min(len(name), 64)], "STREAMER")
}

// Digest returns a short hash of text, for names and message ids. It has no capitals,
// because a server searches every message's headers for a dozen names that start with
// N, and each N slows that search down.
func Digest(length int, text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:length])
}

// CheckOutput reaches the server and says what publishing would do. It changes nothing.
func (c Connection) CheckOutput(ctx context.Context, url string) (description string, err error) {
	address, err := ParseAddress(url)
	if err != nil {
		return "", err
	}
	subject, err := ParseTemplate(address.Path)
	if err != nil {
		return "", address.Wrap(err)
	}
	return c.describeOnce(ctx, address, func(ctx context.Context, client *Client) (string, error) {
		switch s, err := client.FindOutputStream(ctx, subject.Filter()); {
		case s == nil:
			return "would create stream " + streamName(subject.Filter()), err
		case s.Batches():
			return fmt.Sprintf("stream %s, in atomic batches", s.Config.Name), nil
		default:
			return fmt.Sprintf("stream %s, without atomic batches (to allow them: %s)", s.Config.Name, s.ToAllowBatches), nil
		}
	})
}
