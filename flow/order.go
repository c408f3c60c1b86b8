package flow

// Sequence returns the batch's place in its stream in this run, from 0. It lets
// a step that runs on all workers at once put their results back in order.
func (b *Batch[T]) Sequence() uint64 { return b.ticket }

// Endless reports whether a source may wait for more input for ever. The answer
// is final once Run is called.
func (p *Pipeline) Endless() bool { return p.endless }
