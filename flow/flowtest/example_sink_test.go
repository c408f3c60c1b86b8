package flowtest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
)

// table stands for a database that can insert rows and note an id in one transaction.
type table struct {
	mu     sync.Mutex
	rows   []string
	lastID string
}

func (t *table) insertOnce(id string, rows []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id != t.lastID {
		t.rows, t.lastID = append(t.rows, rows...), id
	}
}

func (t *table) read() ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.rows), nil
}

// tableSink is a flow.Sink. Its intent is the rows themselves, under a unique id.
type tableSink struct {
	table   *table
	stage   *flow.Stage
	rows    []string
	inserts int
}

type insert struct {
	ID   string
	Rows []string
}

func (s *tableSink) Open(context.Context) error { return nil }
func (s *tableSink) Close() error               { return nil }

func (s *tableSink) Write(_ context.Context, rows []string) error {
	s.rows = append(s.rows, rows...)
	return nil
}

func (s *tableSink) Prepare(context.Context, *flow.Barrier) (flow.Flush, error) {
	s.inserts++
	next := insert{ID: fmt.Sprint(s.stage.Pipeline().Store().Owner(), s.inserts), Rows: s.rows}
	s.rows = nil
	return func(context.Context) ([]byte, error) { return json.Marshal(next) }, nil
}

func (s *tableSink) Commit(_ context.Context, intent []byte) error {
	var next insert
	if err := json.Unmarshal(intent, &next); err != nil {
		return err
	}
	s.table.insertOnce(next.ID, next.Rows)
	return nil
}

func ExampleTestSink() {
	err := flowtest.TestSink(func() flowtest.Sink {
		t := new(table)
		return flowtest.Sink{
			Write: func(in flow.Stream[string]) {
				stage := in.Pipeline().Stage("table")
				flow.To(in, stage, &tableSink{table: t, stage: stage})
			},
			Read: t.read,
		}
	})
	fmt.Println("failures:", err)
	// Output: failures: <nil>
}
