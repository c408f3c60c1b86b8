package filesource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// A table's progress is in the ledger's notes: under its path the version up to which its
// files have been listed, and under that, a NUL and their names, those not yet read whole.
// They are saved because the table may compact them away meanwhile.

// advanceTables has the tables among the inputs list the files of their new versions.
func (s *source) advanceTables(ctx context.Context, scope discover.Scope) error {
	for _, r := range s.finder.Roots {
		if r.Table == nil || !scope.Complete {
			continue
		}
		err := r.Table.Retry(ctx, func(ctx context.Context) error { return s.advance(ctx, r) })
		s.finder.NoteMissing(r, err)
		if errors.Is(err, discover.ErrNoTable) && s.Watch {
			s.finder.Warn("waiting for an input that does not exist yet", r.Typed)
		} else if err != nil {
			return fmt.Errorf("input %s: %w", r.Typed, err)
		}
	}
	return nil
}

func (s *source) advance(ctx context.Context, r *discover.Root) error {
	newest, err := r.Table.Load(ctx)
	if err != nil {
		return err
	}
	if s.ledger == nil {
		files, err := r.Table.Files(ctx)
		r.Table.AddNew(files, s.Partitions)
		return err
	}
	if r.Table.Listed == nil {
		if err := s.restoreTable(r, newest.ID); err != nil {
			return err
		}
	}
	for _, name := range r.Table.Drop(s.isRead) {
		s.ledger.SetNotes(map[string]string{r.Base + "\x00" + name: ""})
	}
	var files []discover.TableFile
	var stop error
	switch listed := r.Table.Listed; {
	case listed == nil:
		files, err = r.Table.Files(ctx)
	case listed.ID != newest.ID:
		return errOtherTable
	case *listed == newest:
		return nil
	default:
		files, newest.Number, stop, err = r.Table.Appended(ctx, listed.Number)
		if stop != nil && !s.Watch {
			return stop
		} else if stop != nil && newest == *listed && !s.lastComplete.IsZero() { // the rows before it have been read
			return cmp.Or(s.commit(ctx), stop)
		}
	}
	if err != nil {
		return err
	}
	notes := map[string]string{r.Base: encodeNote(newest)}
	for name, f := range r.Table.AddNew(files, s.Partitions) {
		notes[r.Base+"\x00"+name] = encodeNote(f)
	}
	s.ledger.SetNotes(notes)
	r.Table.Listed = &newest
	return nil
}

var errOtherTable = option.Error("it is not the table that was read before, or was first read as plain files: to read it from its start, use a new --state")

func (s *source) isRead(path string) bool {
	e, known := s.ledger.Get(path)
	return known && (e.Status == ledger.Done || e.Status == ledger.Skipped)
}

func encodeNote[T discover.TableVersion | *discover.TableFile](note T) string {
	encoded, _ := json.Marshal(note)
	return string(encoded)
}

// restoreTable goes on from where an earlier run left a table, which may have been moved since.
func (s *source) restoreTable(r *discover.Root, id string) error {
	notes, from := s.ledger.Notes(), r.Base
	for path, note := range notes {
		var saved discover.TableVersion
		isInput := func(r *discover.Root) bool { return r.Base == path }
		if notes[r.Base] == "" && !strings.Contains(path, "\x00") && json.Unmarshal([]byte(note), &saved) == nil && saved.ID == id && !slices.ContainsFunc(s.finder.Roots, isInput) {
			from = path
		}
	}
	if notes[from] == "" {
		if len(s.ledger.Collect(r.Base+"/", nil, func(e *ledger.Entry) bool { return e.Records > 0 })) > 0 {
			return errOtherTable
		}
		return nil
	}
	listed, moved := new(discover.TableVersion), map[string]string{}
	if json.Unmarshal([]byte(notes[from]), listed) != nil {
		return checkpoint.ErrDamaged
	}
	for key, note := range notes {
		name, ok := strings.CutPrefix(key, from+"\x00")
		if !ok {
			continue
		}
		f := new(discover.TableFile)
		if json.Unmarshal([]byte(note), f) != nil {
			return checkpoint.ErrDamaged
		}
		if rel, below := filestore.Below(from, f.Path); below {
			f.Path = filestore.Join(r.Base, rel)
		}
		moved[key], moved[r.Base+"\x00"+name] = "", encodeNote(f)
		r.Table.Add(name, f)
	}
	if from != r.Base {
		moved[from], moved[r.Base] = "", notes[from]
		s.ledger.SetNotes(moved)
	}
	r.Table.Listed = listed
	return nil
}

// wholeReader is decoder.Whole that shows a table's file with the table's columns.
func wholeReader[T any](decoder flow.Decoder[T], j *job, origin *flow.File) flow.WholeReader[T] {
	table := j.Root.Table
	if table == nil || j.refusal != nil {
		return decoder.Whole(origin)
	}
	if !strings.HasSuffix(origin.Path, ".parquet") { // as Trino names them
		origin.Path += "#.parquet"
	}
	read, file := decoder.Whole(origin), table.File(j.Path)
	return func(ctx context.Context, content io.ReaderAt, size, skip int64) iter.Seq2[flow.Section[T], error] {
		err := option.Error("a table's files are Parquet: leave out --format")
		if read != nil {
			content, size, err = table.Present(file, content, size)
		}
		if err != nil {
			return func(yield func(flow.Section[T], error) bool) { yield(flow.Section[T]{}, err) }
		}
		return read(ctx, content, size, skip)
	}
}
