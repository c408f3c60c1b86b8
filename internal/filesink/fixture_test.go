package filesink

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/localdir"
	"github.com/streamer/streamer/internal/testutil/expect"
)

const (
	partHeader  = "header\n"
	partTrailer = "trailer\n"
)

// partEncoder writes a header and then a record a line. Records are "KEY,KEY,…"
// for as many keys as the output has. Those that start with ! have another layout.
type partEncoder struct{ sealed bool }

func (e partEncoder) Encode(in flow.Stream[string], to flow.Target) flow.Stream[flow.Chunk] {
	extension := ".txt"
	if e.sealed {
		extension = ".sealed"
	}
	usual := &flow.Layout{Extension: extension, Header: partHeader}
	other := &flow.Layout{Extension: extension, Header: "other " + partHeader}
	return flow.Apply(in, func() flow.Step[string, flow.Chunk] {
		return func(_ context.Context, in *flow.Batch[string], out *flow.Batch[flow.Chunk]) error {
			if in.Barrier != nil {
				out.Items = append(out.Items, flow.Chunk{Layout: usual})
			}
			for _, record := range in.Items {
				chunk := flow.Chunk{Layout: usual, Data: []byte(record + "\n"), Records: 1}
				chunk.Keys = strings.Split(record, ",")[:len(to.Keys)]
				if strings.HasPrefix(record, "!") {
					chunk.Layout = other
				}
				out.Items = append(out.Items, chunk)
			}
			return nil
		}
	})
}

func (e partEncoder) Sealer(extension string) func(io.Writer, io.Reader) error {
	if !e.sealed || extension != ".sealed" {
		return nil
	}
	return func(file io.Writer, spool io.Reader) error {
		return copySpool(file, io.MultiReader(spool, strings.NewReader(partTrailer)))
	}
}

// partRecords reads one part, and fails unless it is whole.
func partRecords(name string) ([]string, error) {
	content, err := os.ReadFile(name)
	var reader io.Reader = bytes.NewReader(content)
	switch {
	case err != nil:
	case strings.HasSuffix(name, ".gz"):
		reader, err = gzip.NewReader(reader)
	case strings.HasSuffix(name, ".zst"):
		reader, err = zstd.NewReader(reader, zstd.WithDecoderConcurrency(1))
	}
	if err == nil {
		content, err = io.ReadAll(reader)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	body, headed := strings.CutPrefix(strings.TrimPrefix(string(content), "other "), partHeader)
	body, trailed := strings.CutSuffix(body, partTrailer)
	lines := strings.Split(body, "\n")
	if !headed || trailed != strings.HasSuffix(name, ".sealed") || lines[len(lines)-1] != "" {
		return nil, fmt.Errorf("%s is not whole: %.80q", name, content)
	}
	return lines[:len(lines)-1], nil
}

// visibleFiles lists the files that a consumer of root sees.
func visibleFiles(root string) (names []string, err error) {
	err = filepath.WalkDir(root, func(name string, entry os.DirEntry, err error) error {
		switch {
		case err != nil:
			return disk.Ignore(err, os.ErrNotExist)
		case strings.HasPrefix(entry.Name(), "."):
			return filepath.SkipDir
		case !entry.IsDir() && entry.Name() != Success:
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

func visibleRecords(root string) (all []string, err error) {
	names, err := visibleFiles(root)
	for _, name := range names {
		records, err := partRecords(name)
		if err != nil {
			return nil, err
		}
		if len(records) == 0 && name != root {
			return nil, fmt.Errorf("%s is an empty part", name)
		}
		all = append(all, records...)
	}
	return all, err
}

// A testJob writes rounds of records, with a checkpoint after each.
type testJob struct {
	Options
	sealed bool
	rounds [][]string
	fail   error // after the last round
	store  checkpoint.Store
	disk   disk.FS
	// remote writes through a remoteDir.
	remote bool
	// beside adds more to the pipeline.
	beside func(flow.Stream[string])
}

func (j testJob) run() error {
	if j.disk == nil {
		j.disk = disk.OS{}
	}
	p := flow.New(flow.Options{Store: j.store})
	in := flowtest.Rounds[string]{Items: j.rounds, Err: j.fail}.Read(p)
	if j.remote {
		j.Store = newRemoteDir(j.disk, nil)
	} else if j.Store == nil {
		j.Store = localdir.New(j.disk)
	}
	To(in, partEncoder{j.sealed}, j.Options)
	if j.beside != nil {
		j.beside(in)
	}
	return p.Run(context.Background())
}

func (j testJob) on(state *fakeState) testJob {
	j.store = state.open()
	return j
}

// matches compares records with the job's. Order holds within a partition.
func (j testJob) matches(got []string) error {
	want := slices.Concat(j.rounds...)
	folder := func(record string) []string { return strings.Split(record, ",")[:len(j.PartitionBy)] }
	for _, records := range [][]string{got, want} {
		slices.SortStableFunc(records, func(a, b string) int { return slices.Compare(folder(a), folder(b)) })
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("got %d records %.20q, want %d %.20q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
	return nil
}

func (j testJob) complete() error {
	got, err := visibleRecords(j.Path)
	return cmp.Or(err, j.matches(got))
}

func (j testJob) mustComplete(t *testing.T) {
	t.Helper()
	expect.NoError(t, j.run())
	expect.NoError(t, j.complete())
}

// listTree lists everything below root, hidden or not.
func listTree(root string) (names []string) {
	_ = filepath.WalkDir(root, func(name string, _ os.DirEntry, err error) error {
		if err == nil && name != root {
			names = append(names, filepath.ToSlash(name[len(root)+1:]))
		}
		return nil
	})
	return names
}

// A fakeState is a lane of a state in memory, whose latest opening fences the others.
type fakeState struct {
	mu     sync.Mutex
	owner  checkpoint.Owner
	tables map[string]map[string][]byte
	// around, if set, wraps each save, so that a test can act before or after it.
	around func(save func() error) error
}

func newFakeState(id string) *fakeState {
	return &fakeState{owner: checkpoint.Owner{ID: id}, tables: map[string]map[string][]byte{}}
}

func (s *fakeState) open() checkpoint.Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owner.Epoch++
	return &fakeOpening{Store: checkpoint.Transient(), state: s, owner: s.owner}
}

func (s *fakeState) clone() *fakeState {
	copied := &fakeState{owner: s.owner, tables: map[string]map[string][]byte{}}
	for name, table := range s.tables {
		copied.tables[name] = maps.Clone(table)
	}
	return copied
}

type fakeOpening struct {
	checkpoint.Store // for blobs, which these small parts never need
	state            *fakeState
	owner            checkpoint.Owner
}

func (o *fakeOpening) Owner() checkpoint.Owner { return o.owner }

func (o *fakeOpening) table(name string) map[string][]byte {
	o.state.mu.Lock()
	defer o.state.mu.Unlock()
	return maps.Clone(o.state.tables[name])
}

func (o *fakeOpening) Get(_ context.Context, table, key string) ([]byte, error) {
	return o.table(table)[key], nil
}

func (o *fakeOpening) Scan(_ context.Context, name string, visit func(string, []byte) error) (err error) {
	table := o.table(name)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		err = errors.Join(err, visit(key, table[key]))
	}
	return err
}

func (o *fakeOpening) Save(_ context.Context, delta checkpoint.Delta) error {
	s := o.state
	save := func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if o.owner != s.owner {
			return checkpoint.ErrFenced
		}
		for name, changes := range delta {
			if changes.Clear || s.tables[name] == nil {
				s.tables[name] = map[string][]byte{}
			}
			maps.Copy(s.tables[name], changes.Values)
			maps.DeleteFunc(s.tables[name], func(_ string, value []byte) bool { return value == nil })
		}
		return nil
	}
	if s.around != nil {
		return s.around(save)
	}
	return save()
}
