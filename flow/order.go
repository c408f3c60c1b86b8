package flow

// Sequence returns the batch's place in its stream in this run, from 0. It lets
// a step that runs on all workers at once put their results back in order.
func (b *Batch[T]) Sequence() uint64 { return b.ticket }
