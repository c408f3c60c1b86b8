// Package spill keeps state that has outgrown memory on local disk.
//
// A step declares its memory with an Account. When that is crowded, the step moves entries to a
// Table, which finds them by key and is part of each checkpoint, or to a Sorter, which gives them
// back in order. Both collect entries in a buffer, and write it as a sorted run that never changes.
package spill

import (
	"math"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
)

// minShare is the fraction of the budget below which an account is not worth moving to disk.
const minShare = 32

// An Account declares the memory of some state that can go to disk. It is safe for concurrent use.
type Account struct {
	Stage *flow.Stage
	bytes atomic.Int64
}

// Set records the present size.
func (a *Account) Set(bytes int) { a.Stage.Borrow(int64(bytes) - a.bytes.Swap(int64(bytes))) }

// Add records that the size has grown, or shrunk if bytes is negative.
func (a *Account) Add(bytes int) {
	a.bytes.Add(int64(bytes))
	a.Stage.Borrow(int64(bytes))
}

// Room returns the size up to which the account is not crowded.
func (a *Account) Room() int {
	m := a.Stage.Pipeline().Memory()
	if m.Limit() == 0 {
		return math.MaxInt
	}
	return max(int(m.Free()+a.bytes.Load())/2, guaranteed(m, minShare))
}

// guaranteed returns a fraction of the budget that a step may take however little is free.
func guaranteed(m *flow.Memory, divisor int) int {
	return min(int(m.Limit())/divisor, m.Share()/2)
}

// Crowded reports whether the state should go to disk now, since it could not double within the budget.
func (a *Account) Crowded() bool { return int(a.bytes.Load()) > a.Room() }

// share returns a fraction of the memory for a pipeline's buffers, within bounds.
func share(stage *flow.Stage, divisor, least, most int) int {
	return min(max(stage.Pipeline().Memory().Share()/divisor, least), most)
}
