package cluster

import (
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// A checkpoint may fall in the middle of an entry, and the log is then purged up to After.
func TestAPartitionKeepsItsLogFromTheOldestEntryThatItHasNotTaken(t *testing.T) {
	const fast, slow = 1, 2
	r := &receiver{producers: []int{fast, slow}, progress: progress{Completed: map[int]uint64{fast: 1}}}
	r.waiting = []loggedEntry{
		{entry{Producer: slow, Round: 1, Number: 1}, 10},
		{entry{Producer: fast, Round: 2, Number: 2}, 20},
		{entry{Producer: fast, Round: 1, Number: 3}, 30},
		{entry{Producer: slow, Round: 1, Number: 4}, 40},
	}
	expectNext := func(number, after uint64) {
		t.Helper()
		e, err := r.next(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, [2]uint64{e.Number, r.After}, [2]uint64{number, after})
	}
	expectNext(1, 9)
	expectNext(4, 19) // the second round waits for the slow producer
	r.progress.Completed[slow] = 1
	expectNext(2, 19)
	expectNext(3, 29)
}
