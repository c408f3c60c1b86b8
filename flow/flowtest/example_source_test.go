package flowtest_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
)

// journal stands for any system whose entries can be read again by number.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entries []string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entries...)
	return nil
}

func (j *journal) page(from int) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.entries[from:min(from+1000, len(j.entries))]
}

// journalSource is a flow.Source. Its position is the number of entries read.
type journalSource struct {
	journal *journal
	follow  bool
}

func (s journalSource) Endless() bool { return s.follow }

func (s journalSource) Read(_ context.Context, position []byte, out *flow.Emitter[string]) (err error) {
	next, _ := strconv.Atoi(string(position)) // 0 in the first run
	for err == nil {
		switch page := s.journal.page(next); {
		case len(page) > 0:
			next += len(page)
			err = out.Emit(flow.Batch[string]{Items: page}, []byte(strconv.Itoa(next)))
		case s.follow:
			err = out.CaughtUp()
			time.Sleep(time.Millisecond)
		default:
			return nil
		}
	}
	return err
}

func ExampleTestSource() {
	err := flowtest.TestSource(func() flowtest.Source {
		j := new(journal)
		return flowtest.Source{
			Add: j.add,
			Read: func(p *flow.Pipeline) flow.Stream[string] {
				return flow.From(p.Stage("journal"), journalSource{journal: j})
			},
			Watch: func(p *flow.Pipeline) flow.Stream[string] {
				return flow.From(p.Stage("journal"), journalSource{journal: j, follow: true})
			},
		}
	})
	fmt.Println("failures:", err)
	// Output: failures: <nil>
}
