package record

import (
	"slices"

	"github.com/streamer/streamer/flow"
)

// A Tracer is an Input whose rows can be sent through a pipeline again once they are rejected.
type Tracer interface {
	Trail(row uint32) flow.Trail
}

// TrailOf returns the trail of an input's row, which is zero unless the input is a Tracer.
func TrailOf(input Input, row uint32) flow.Trail {
	if tracer, ok := input.(Tracer); ok {
		return tracer.Trail(row)
	}
	return flow.Trail{}
}

func (r repeatedInput) Trail(row uint32) flow.Trail {
	trail := TrailOf(r.input, r.parents[row])
	first, _ := slices.BinarySearch(r.parents, r.parents[row])
	trail.Elements = append(slices.Clip(trail.Elements), int(row)-first)
	return trail
}
