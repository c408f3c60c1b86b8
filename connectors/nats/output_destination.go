package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
)

// A destination is a valid Output.
type destination struct {
	Output
	at      address
	subject template
}

// find returns the stream to publish to, or nil if it has to be created.
func (d destination) find(ctx context.Context, l *link) (*stream, error) {
	filter := d.subject.filter()
	s, err := l.findStream(ctx, filter)
	switch {
	case s == nil || err != nil:
		return nil, err
	case !s.stores(filter):
		return nil, fmt.Errorf("stream %s stores only part of %s: add that subject to it (nats stream edit), or choose another", s.Config.Name, filter)
	case s.Config.Sealed || s.Config.NoAck:
		return nil, fmt.Errorf("stream %s is sealed or acknowledges nothing: choose another subject", s.Config.Name)
	}
	return s, nil
}

// create makes a stream that discards nothing.
func (d destination) create(ctx context.Context, l *link, stage *flow.Stage) (*stream, error) {
	filter := widest(d.subject.filter(), stage.Pipeline())
	config := jetstream.StreamConfig{
		Name: streamName(filter), Description: "Created by streamer", Subjects: []string{filter},
		Discard: jetstream.DiscardNew, Replicas: cmp.Or(d.Replicas, l.replicas()),
		AllowAtomicPublish: l.requireServer(12, "an atomic batch") == nil,
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := l.js.CreateStream(ctx, config)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		config.Name += "_" + digest(6, filter)
		_, err = l.js.CreateStream(ctx, config)
	}
	if hasCode(err, codeOverlap) { // another publisher was quicker
		return nil, temporary{err}
	}
	if err != nil {
		return nil, fmt.Errorf("creating stream %s for %s: %w; check --nats-replicas, or create the stream yourself", config.Name, filter, err)
	}
	stage.Log().Info("created a stream", zap.String("stream", config.Name), zap.String("subjects", filter), zap.Int("replicas", config.Replicas))
	return l.openStream(ctx, config.Name)
}

// widest returns the subject of the pipeline's output that takes in most of
// filter, since streams cannot overlap and are never altered.
func widest(filter string, p *flow.Pipeline) string {
	for _, stage := range p.Stages() {
		if subject, ok := strings.CutPrefix(stage.ID(), outputPrefix); ok {
			if other, err := parseTemplate(subject); err == nil && covers(other.filter(), filter) {
				filter = other.filter()
			}
		}
	}
	return filter
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// streamName turns orders.* into ORDERS.
func streamName(filter string) string {
	name := strings.ToUpper(strings.Trim(notInName.ReplaceAllString(filter, "_"), "_"))
	return cmp.Or(name[:min(len(name), 64)], "STREAMER")
}

// allowAtomic returns the command that allows atomic batches on s.
func allowAtomic(s *stream) string { return "nats stream edit " + s.Config.Name + " --allow-batch" }
