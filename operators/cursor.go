package operators

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"reflect"
	"strconv"
	"strings"

	"github.com/streamer/streamer/flow"
)

// fingerprinted is how many of its first items identify a slice or an iterator.
const fingerprinted = 64

// A position is how many items a source has emitted, and a fingerprint of the
// first of them. The fingerprint is empty if it was not saved.
type position struct {
	count       int
	fingerprint string
}

func parsePosition(saved []byte) position {
	number, fingerprint, _ := strings.Cut(string(saved), " ")
	count, _ := strconv.Atoi(number) // 0 in the first run
	return position{count, fingerprint}
}

func (p position) bytes() []byte { return fmt.Appendf(nil, "%d %s", p.count, p.fingerprint) }

// A cursor is a source of items that come in the same order in every run. It
// leaves out those that earlier runs have read.
type cursor[T any] struct {
	pipeline *flow.Pipeline
	identity flow.Identity
	options  []Option
	// fingerprints[i] is that of the first i+1 items.
	fingerprints []string
}

// unnamedCursors counts a pipeline's cursors that have no name, by kind.
type unnamedCursors struct{ byKind map[string]int }

func newCursor[T any](p *flow.Pipeline, kind string, options []Option) *cursor[T] {
	return &cursor[T]{pipeline: p, identity: flow.Identity{Kind: kind, Shape: reflect.TypeFor[T]().String()}, options: options}
}

// see takes the source's first items, unless it has seen them.
func (c *cursor[T]) see(first []T) {
	if len(c.fingerprints) == 0 {
		c.seeMore(first)
	}
}

// seeMore takes the items that follow those seen.
func (c *cursor[T]) seeMore(items []T) {
	for _, item := range items[:min(len(items), fingerprinted-len(c.fingerprints))] {
		hash := fnv.New64a()
		hash.Write([]byte(c.fingerprint(len(c.fingerprints))))
		// JSON writes maps in a fixed order. An item that it cannot write adds nothing.
		_ = json.NewEncoder(hash).Encode(item)
		c.fingerprints = append(c.fingerprints, strconv.FormatUint(hash.Sum64(), 36))
	}
}

// fingerprint returns that of the first count items, as far as they have been seen.
func (c *cursor[T]) fingerprint(count int) string {
	count = min(count, len(c.fingerprints))
	if count == 0 {
		return ""
	}
	return c.fingerprints[count-1]
}

// start starts the stream. read emits all items from the first, in batches.
func (c *cursor[T]) start(read func(ctx context.Context, emit func([]T) error) error) flow.Stream[T] {
	stage, unnamed := newStage(c.pipeline, c.identity, c.options), flow.Shared[unnamedCursors](c.pipeline)
	named := nameOf(c.options) != ""
	if unnamed.byKind == nil {
		unnamed.byKind = map[string]int{}
	}
	if !named {
		unnamed.byKind[c.identity.Kind]++
	}
	return flow.From(stage, source[T]{read: func(ctx context.Context, saved []byte, out *flow.Emitter[T]) error {
		resume, seen := parsePosition(saved), 0
		// With several such sources, other first items mean that this is another's position.
		verify := resume.fingerprint != "" && !named && unnamed.byKind[c.identity.Kind] > 1
		c.fingerprints = nil
		return read(ctx, func(batch []T) error {
			if c.pipeline.Durable() {
				c.seeMore(batch)
			}
			old := min(max(resume.count-seen, 0), len(batch))
			seen += len(batch)
			if verify && seen >= min(resume.count, fingerprinted) && c.fingerprint(resume.count) != resume.fingerprint {
				return inStep(stage, fmt.Errorf("its items are not those that were read before: restore the order of the sources, or use Named: "+
					"the name %q resumes after %d items, and a new name starts afresh", stage.StateID(), resume.count))
			}
			if old == len(batch) {
				return nil
			}
			return out.Emit(flow.Batch[T]{Items: batch[old:]}, position{seen, c.fingerprint(seen)}.bytes())
		})
	}})
}
