package job

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/query/record"
)

func openLocal(p *Program) (driver, error) {
	return driver{locate: locateLocal, sink: p.localSink}, nil
}

func locateLocal(url string) (location, error) {
	path := spec.Local(url)
	at := location{path: path, key: filepath.ToSlash(canonical(path)), shape: flow.Single}
	switch spec.KindOf(path) {
	case spec.Directory:
		at.shape = flow.Parts
	case spec.Stdout:
		at.name, at.key, at.standard = string(spec.Stdout), "-", true
	}
	return at, nil
}

func (p *Program) localSink(at location, o spec.Output) (sink, error) {
	if o.IsTable() {
		return p.deltaSink(at, o, nil)
	}
	options, kind := p.fileOptions(at, o), filesink.LaterRun
	if p.atomic() {
		kind = filesink.AtomicRun
	}
	err := filesink.Check(context.Background(), options, kind)
	if at.shape == flow.Parts && !p.atomic() {
		// The path names the output in the state, so all its spellings must be one.
		options.Path = canonical(options.Path) + "/"
	}
	return sink{
		records: toFiles[record.Block](options), rejects: toFiles[flow.Reject](options), identity: options.Path,
		check: func(ctx context.Context) (string, error) {
			if at.standard {
				return "", nil
			}
			return string(spec.KindOf(at.path)), filesink.Check(ctx, options, p.runKind())
		},
	}, err
}

// s3Access returns how the program reaches S3.
func (p *Program) s3Access() s3.Config {
	s := p.spec.S3
	return s3.Config{
		Endpoint: s.Endpoint, Region: s.Region, Profile: s.Profile, Anonymous: s.Anonymous, RequesterPays: s.RequesterPays, KMSKey: s.KMSKey, Log: p.log,
	}
}

func openS3(p *Program) (driver, error) {
	s, config := p.spec.S3, p.s3Access()
	config.GiveUp = p.giveUp()
	if spec.IsNATS(s.Notify) {
		feed := nats.Feed{URL: s.Notify, Connection: Connection(p.spec)}
		if err := feed.Validate(); err != nil {
			return driver{}, fmt.Errorf("--s3-notify %w", err)
		}
		config.Feed = feed
	} else {
		config.Notify = s.Notify
	}
	client := s3.NewClient(config)
	return p.remoteStore("S3", client.Store(), s3.Validate, client.CheckNotify), config.Validate()
}

// remoteStore returns the driver of a store of files, which the check command names by its title.
// validate checks the form of one of its URLs, and check may be nil.
func (p *Program) remoteStore(title string, store filestore.WritableStore, validate func(url string) error, check func(context.Context) error) driver {
	locate := func(url string) (location, error) {
		at := location{path: url, key: strings.TrimSuffix(url, "/"), shape: flow.Parts}
		if filesink.NamesFile(url) {
			at.shape = flow.Single
		}
		return at, validate(url)
	}
	newSink := func(at location, o spec.Output) (sink, error) {
		if o.IsTable() {
			return p.deltaSink(at, o, store)
		}
		options := p.fileOptions(at, o)
		options.Store, options.GiveUp = store, p.giveUp()
		if err := options.Validate(at.shape == flow.Single, p.atomic()); err != nil {
			return sink{}, fmt.Errorf("output %s: %w", at.name, err)
		}
		return sink{
			records: toFiles[record.Block](options), rejects: toFiles[flow.Reject](options), identity: options.Path,
			check: func(ctx context.Context) (string, error) { return title, filesink.Check(ctx, options, p.runKind()) },
		}, nil
	}
	return driver{store: store, locate: locate, sink: newSink, check: check}
}

func (p *Program) fileOptions(at location, o spec.Output) filesink.Options {
	return filesink.Options{
		Path: at.path, Overwrite: o.Overwrite, Inputs: p.inputPaths(), PartitionBy: o.PartitionBy.Split(), OmitEmpty: o.OmitEmpty,
		Compress: filesink.Compression(o.Compress), RollSize: int64(o.RollSize), RollInterval: o.RollInterval.ZeroAs(-1),
	}
}

func toFiles[T any](options filesink.Options) writer[T] {
	return func(items flow.Stream[T], encoder flow.Encoder[T], publish *filesink.DeferredPublish) *flow.Stage {
		own := options
		own.Deferred = publish
		return filesink.To(items, encoder, own)
	}
}

// giveUp returns how long a job waits for a remote store that is out of reach.
func (p *Program) giveUp() time.Duration {
	if p.spec.Cluster != "" && p.mode == Run {
		return forEver
	}
	return p.spec.GiveUp.ZeroAs(time.Nanosecond)
}
