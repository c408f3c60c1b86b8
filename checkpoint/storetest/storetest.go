// Package storetest is the conformance suite for implementations of checkpoint.Store.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/streamer/streamer/checkpoint"
)

// An Opener opens one and the same state each time it is called.
type Opener func() (checkpoint.Store, error)

// Run runs the suite. newState is called for each test, and must give a state
// that does not exist yet.
func Run(t *testing.T, newState func(t *testing.T) Opener) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"owner", testOwner},
		{"one writer", testOneWriter},
		{"tables match a model", testModel},
		{"odd and large entries", testExtremes},
		{"scan stops at an error", testScanError},
		{"reads beside saves", testConcurrency},
		{"blobs", testBlobs},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &fixture{t: t, open: newState(t), model: map[string]map[string][]byte{}}
			s.reopen()
			defer func() { _ = s.Close() }()
			test.run(s)
		})
	}
}

// A fixture is the store under test, and a model of what it should hold.
type fixture struct {
	checkpoint.Store
	t     *testing.T
	open  Opener
	model map[string]map[string][]byte
}

func (s *fixture) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *fixture) reopen() {
	s.t.Helper()
	if s.Store != nil {
		s.must(s.Close())
	}
	store, err := s.open()
	s.must(err)
	s.Store = store
}

func (s *fixture) save(delta checkpoint.Delta) {
	s.t.Helper()
	for table, changes := range delta {
		if changes.Clear || s.model[table] == nil {
			s.model[table] = map[string][]byte{}
		}
		maps.Copy(s.model[table], changes.Values)
	}
	s.must(s.Save(s.t.Context(), delta))
}

func (s *fixture) compare() {
	s.t.Helper()
	for table, values := range s.model {
		var want, got []string
		for _, key := range slices.Sorted(maps.Keys(values)) {
			value, err := s.Get(s.t.Context(), table, key)
			s.must(err)
			if !bytes.Equal(value, values[key]) || (value == nil) != (values[key] == nil) {
				s.t.Fatalf("Get(%q, %.40q) = %.40q (nil: %v), want %.40q", table, key, value, value == nil, values[key])
			}
			if value != nil {
				want = append(want, key, string(value))
			}
		}
		s.must(s.Scan(s.t.Context(), table, func(key string, value []byte) error {
			got = append(got, key, string(value))
			return nil
		}))
		if !slices.Equal(got, want) {
			s.t.Fatalf("Scan(%q) gives %.20q, want %.20q", table, got[:min(len(got), 40)], want[:min(len(want), 40)])
		}
	}
}

func one(table, key, value string) checkpoint.Delta {
	delta := checkpoint.Delta{}
	delta.Put(table, key, []byte(value))
	return delta
}

func testOwner(s *fixture) {
	first := s.Owner()
	if first.ID == "" || first.Epoch == 0 {
		s.t.Fatalf("a new state has the owner %+v", first)
	}
	for last := first; last.Epoch < first.Epoch+2; last = s.Owner() {
		s.reopen()
		if next := s.Owner(); next.ID != first.ID || next.Lane != first.Lane || next.Epoch <= last.Epoch {
			s.t.Fatalf("owner %+v follows %+v", next, last)
		}
	}
}

// testOneWriter opens a state twice. The store may refuse the second opening, or fence the first.
func testOneWriter(s *fixture) {
	s.save(one("t", "k", "before"))
	second, err := s.open()
	if errors.Is(err, checkpoint.ErrLocked) {
		s.save(one("t", "k", "still the owner"))
	} else {
		s.must(err)
		stale, current := s.Capabilities().Confirm, second.Capabilities().Confirm
		if stale == nil || current == nil {
			s.t.Fatal("the state can be taken over, but Capabilities has no Confirm")
		}
		s.must(current(s.t.Context()))
		if err := stale(s.t.Context()); !errors.Is(err, checkpoint.ErrFenced) {
			s.t.Errorf("the overtaken owner's Confirm returned %v, want ErrFenced", err)
		}
		if err := s.Save(s.t.Context(), one("t", "k", "stale")); !errors.Is(err, checkpoint.ErrFenced) {
			s.t.Errorf("the overtaken owner's Save returned %v, want ErrFenced", err)
		}
		_ = s.Close()
		s.Store = second
	}
	s.reopen()
	s.compare()
}

func testModel(s *fixture) {
	random := rand.New(rand.NewPCG(1, 2))
	s.model["never written"] = map[string][]byte{"key": nil}
	for round := range 40 {
		delta := checkpoint.Delta{}
		for range random.IntN(30) {
			table, key := []string{"a", "a/b", "stage/output s3://b/*#2"}[random.IntN(3)], fmt.Sprint(random.IntN(25))
			switch n := random.IntN(40); {
			case n == 0:
				delta.Clear(table)
			case n < 10:
				delta.Delete(table, key)
			default:
				delta.Put(table, key, bytes.Repeat([]byte{byte(round)}, random.IntN(4)*100))
			}
		}
		s.save(delta)
		if round%10 == 9 {
			s.reopen()
		}
		s.compare()
	}
}

func testExtremes(s *fixture) {
	delta := one("t", "large", strings.Repeat("0123456789", 300_000))
	for _, key := range []string{"\x00", "\xff\xfe", "a b.*>", "日本語", "a", "a\x00", strings.Repeat("k", 32768)} {
		delta.Put("t", key, []byte(key))
	}
	delta.Put("t", "empty", nil)
	for i := range 20_000 {
		delta.Put("many", fmt.Sprint(i), fmt.Append(nil, -i))
	}
	s.save(delta)
	s.reopen()
	s.compare()
}

func testScanError(s *fixture) {
	s.save(one("t", "a", "1"))
	s.save(one("t", "b", "2"))
	stop, visits := errors.New("stop"), 0
	err := s.Scan(s.t.Context(), "t", func(string, []byte) error { visits++; return stop })
	if !errors.Is(err, stop) || visits != 1 {
		s.t.Errorf("Scan returned %v after %d visits", err, visits)
	}
}

func testConcurrency(s *fixture) {
	var readers sync.WaitGroup
	defer readers.Wait()
	done := make(chan struct{})
	defer close(done)
	readers.Go(func() {
		for {
			seen := map[string]bool{}
			err := s.Scan(s.t.Context(), "t", func(_ string, value []byte) error { seen[string(value)] = true; return nil })
			if err != nil || len(seen) > 1 {
				s.t.Errorf("a scan saw the values %v of different saves, and the error %v", seen, err)
				return
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	for i := range 20 {
		delta := one("t", "a", fmt.Sprint(i))
		delta.Put("t", "z", fmt.Append(nil, i))
		s.save(delta)
	}
}

func testBlobs(s *fixture) {
	ctx := s.t.Context()
	blobs := map[string][]byte{"empty": nil, "A-1": []byte("small"), "large-2": make([]byte, 3<<20+1)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(blobs["large-2"])
	for name, content := range blobs {
		writer, err := s.Blobs().Create(ctx, name)
		s.must(err)
		for piece := range slices.Chunk(content, 700_000) {
			_, err := writer.Write(piece)
			s.must(err)
		}
		s.must(writer.Close())
	}
	s.reopen()
	for _, name := range slices.Sorted(maps.Keys(blobs)) {
		names, err := s.Blobs().List(ctx)
		s.must(err)
		slices.Sort(names)
		if !slices.Equal(names, slices.Sorted(maps.Keys(blobs))) {
			s.t.Fatalf("List gives %q, with %d blobs left", names, len(blobs))
		}
		reader, err := s.Blobs().Open(ctx, name)
		s.must(err)
		content, err := io.ReadAll(reader)
		s.must(errors.Join(err, reader.Close()))
		if !bytes.Equal(content, blobs[name]) {
			s.t.Errorf("blob %s came back changed, with %d of %d bytes", name, len(content), len(blobs[name]))
		}
		s.must(s.Blobs().Delete(ctx, name))
		s.must(s.Blobs().Delete(ctx, name))
		delete(blobs, name)
		if _, err := s.Blobs().Open(ctx, name); !errors.Is(err, fs.ErrNotExist) {
			s.t.Errorf("opening a deleted blob returned %v, want fs.ErrNotExist", err)
		}
	}
}
