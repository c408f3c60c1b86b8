package nats

import (
	"context"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// checkHistory refuses a subject that holds output which this state would repeat. That
// is so if the state is fresh and the pipeline has run before, or if it is an old backup.
func (p *publisher) checkHistory(ctx context.Context) error {
	if !p.stage.Pipeline().Durable() || p.options.AtLeastOnce {
		return nil
	}
	for _, filter := range p.stream.StoredAs(p.filter) {
		if err := p.searchHistory(ctx, filter); err != nil {
			return p.explainTakeover(ctx, err)
		}
	}
	return nil
}

// searchHistory examines the last message under filter and, for a fresh state, the earlier ones.
func (p *publisher) searchHistory(ctx context.Context, filter string) error {
	end, fresh := p.stream.State.LastSeq, p.progress.Next == 0
	cursor := &natsclient.Cursor{Filter: filter, After: end - min(p.historyDepth(), end), End: end, HeadersOnly: true}
	cursor.Visit = func(message *natsclient.Message, _ uint64) error {
		switch id := parseMessageID(message.Header); {
		case id.producer == p.producer && id.position >= p.progress.Next:
			return option.Errorf("stream %s has output at sequence %d that is newer than this state, which would repeat it: use the current --state",
				p.stream.Config.Name, message.Seq)
		case p.producer.sameState(id.producer):
			cursor.End = 0 // this state searched the rest before it wrote that message
		case p.producer.sameName(id.producer) && fresh:
			return option.Errorf("stream %s already holds output of a pipeline named %q (sequence %d), which fresh state would repeat: use that pipeline's --state, another --name, or purge the subject",
				p.stream.Config.Name, p.stage.Pipeline().Options().Name, message.Seq)
		}
		return nil
	}
	return p.client.Retry(ctx, func() error {
		last, err := p.stream.Get(ctx, natsclient.Query{LastUnder: filter})
		if last == nil {
			return err
		}
		if err := cursor.Visit(last, 0); err != nil || !fresh {
			return err
		}
		return p.stream.Scan(ctx, cursor)
	})
}

// historyDepth is how many of the stream's last sequences a fresh state searches.
func (p *publisher) historyDepth() uint64 {
	switch {
	case p.stage.Pipeline().Store().Owner().Lane != 0:
		return natsclient.FewGets // a cluster has hundreds of lanes, so only lane 0 searches far
	case !p.stream.KeepsConsumed():
		return 10_000 // such a stream is read with one request for each message
	}
	return p.stream.State.LastSeq
}
