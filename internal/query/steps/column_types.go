package steps

import (
	"sync"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// fieldsOf returns the fields that a list of expressions makes from an input.
func fieldsOf(list []expr.Named, in plan.Schema) (fields []types.Field) {
	for _, named := range list {
		fields = append(fields, types.Field{Name: named.Name, Type: named.Type(in.TypeOf)})
	}
	return fields
}

// commonTypes has, for each of a step's inputs, a type that holds its values from all blocks
// so far. It may be used concurrently.
type commonTypes struct {
	mu      sync.Mutex
	types   []types.Type
	hasRows bool // a block without rows counts only until there is one with rows
}

func (c *commonTypes) add(block *record.Block, inputs []input) {
	found := make([]types.Type, len(inputs))
	for i, in := range inputs {
		found[i] = in.TypeIn(block)
	}
	c.merge(found, len(block.Rows) > 0)
}

// merge adds the types of one block, which another worker may have read.
func (c *commonTypes) merge(found []types.Type, hasRows bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.hasRows:
		c.types, c.hasRows = found, hasRows
	case hasRows:
		for i, t := range found {
			c.types[i] = expr.CommonType(c.types[i], t)
		}
	}
}

// of returns the type of an input. Before the first block, it is that which needs no field.
func (c *commonTypes) of(inputs []input, i int) types.Type {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.types == nil {
		return inputs[i].Type(plan.Schema{}.TypeOf)
	}
	return c.types[i]
}
