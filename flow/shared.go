package flow

import "reflect"

// Shared returns the pipeline's one value of type T, which starts as zero. The
// stages of a package use it, with an unexported T, to learn of each other while
// the pipeline is built.
func Shared[T any](p *Pipeline) *T {
	value, ok := p.shared[reflect.TypeFor[T]()].(*T)
	if !ok {
		value = new(T)
		p.shared[reflect.TypeFor[T]()] = value
	}
	return value
}
