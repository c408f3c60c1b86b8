package redo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format/rejected"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/operators"
)

// A Store is where the rejects are: a folder, or else a subject.
type Store struct {
	Folder  filesource.Input
	Subject nats.Input
}

// A place puts the stored rejects in the order in which they were written.
type place struct {
	Round int
	// Part is a part's name, or a message's sequence with leading zeros.
	Part string
	Line int64
}

func (p place) after(other place) bool {
	return cmp.Or(cmp.Compare(p.Round, other.Round), cmp.Compare(p.Part, other.Part), cmp.Compare(p.Line, other.Line)) > 0
}

// A stored reject has been read back.
type stored struct {
	flow.Reject
	at place
}

// read visits the rejects in order, some at a time. visit may keep them.
func (s Store) read(ctx context.Context, visit func([]stored) error) error {
	p := flow.New(flow.Options{Workers: 1})
	decoder := codec.Lines(codec.Options{MaxRecord: 1 << 30})
	var lines flow.Stream[string]
	if s.Subject.URL != "" {
		lines = nats.From(p, decoder, s.Subject)
	} else {
		lines = filesource.From(p, decoder, s.Folder)
	}
	operators.ToFunc(p.Rejects(), func(reject flow.Reject) error {
		if reject.File != nil && s.partOf(reject.File.Path) != "" && s.Subject.URL == "" {
			return reject
		}
		return nil // it is about some other file, or about messages that have expired
	})
	visited := false
	_, err := operators.Count(ctx, flow.Serial(lines, func(_ context.Context, in *flow.Batch[string], _ *flow.Batch[struct{}]) error {
		var some []stored
		for i, line := range in.Items {
			origin := in.Origins[i]
			part := s.partOf(origin.File.Path)
			if part == "" || strings.TrimSpace(line) == "" {
				continue
			}
			reject, err := rejected.Parse([]byte(line))
			if err != nil {
				return fmt.Errorf("%s:%d is no reject as streamer writes it (%w): mend or remove that line", origin.File.Path, origin.Line, err)
			}
			some = append(some, stored{reject, place{reject.Trail.Round, part, origin.Line}})
		}
		visited = visited || len(some) > 0
		return visit(some)
	}))
	// Nothing is created until there is a reject, and the folder may be deleted.
	if !visited && (errors.Is(err, natsclient.ErrNoStream) || errors.Is(err, fs.ErrNotExist)) {
		return nil
	}
	return err
}

// partOf returns the Part of a file or a message, or "" for a file such as an editor's backup.
func (s Store) partOf(name string) string {
	if s.Subject.URL != "" {
		sequence, _ := strconv.ParseUint(name[strings.LastIndexByte(name, '#')+1:], 10, 64)
		return fmt.Sprintf("%020d", sequence)
	}
	name = path.Base(filepath.ToSlash(name))
	if base, extension, _ := strings.Cut(name, "."); extension != "jsonl" || !strings.HasPrefix(base, filesink.Prefix) || strings.ContainsAny(base, " (") {
		return ""
	}
	return name
}
