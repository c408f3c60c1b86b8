package flow

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

var errGoexit = errors.New("a source, step or sink called runtime.Goexit")

// A PanicError is a panic in a source, step or sink.
type PanicError struct {
	Message string
	Stack   []byte
}

func (e *PanicError) Error() string { return "panic: " + e.Message }

// Guard calls f and turns a panic into a PanicError. The pipeline guards its own
// goroutines; a stage that starts others guards them with this. A panic with a
// Reject is that error: it is for code that cannot return one.
func Guard(f func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case Reject:
			err = value
		default:
			err = &PanicError{Message: fmt.Sprint(value), Stack: debug.Stack()}
		}
	}()
	return f()
}

// supervise calls f, and fail if f ends in any way but by returning nil.
func supervise(fail func(error), f func() error) {
	err := errGoexit
	defer func() {
		if err != nil {
			fail(err)
		}
	}()
	err = Guard(f)
}

// inParallel calls f for each item at once, and returns the first error.
func inParallel[T any](ctx context.Context, items []T, f func(context.Context, *T) error) (first error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var once sync.Once
	fail := func(err error) { once.Do(func() { first = err; cancel() }) }
	var all sync.WaitGroup
	for i := range items {
		all.Go(func() { supervise(fail, func() error { return f(ctx, &items[i]) }) })
	}
	all.Wait()
	return first
}
