package codec

import (
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// NewBlockWriter returns one worker's step that turns a batch into a block, whose rows
// are the indexes of the items. Tables use it, since they encode blocks themselves.
func (c *typed[T]) NewBlockWriter() flow.Step[T, record.Block] { return c.newWriter() }
