package operators_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

// The keys repeat, then are all new, and then repeat again, so a worker groups them in each of its ways.
func TestFoldsEqualALoopHoweverKeysRepeat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	keys := make([]int, 120_000)
	for i := range keys {
		keys[i] = random.IntN(300)
		if i/10_000 == 1 {
			keys[i] = i
		}
	}
	foldsEqualALoop(t, len(keys), func(i int) int { return keys[i] })
	foldsEqualALoop(t, len(keys), func(i int) string { return "a key that may be long"[:keys[i]%20] + strconv.Itoa(keys[i])[1:] })
}

func foldsEqualALoop[K comparable](t *testing.T, n int, key func(int) K) {
	// A polynomial hash depends on the order of its items.
	type digest struct{ Sum, Shift uint64 }
	merge := func(a, b digest) digest { return digest{a.Sum*(b.Shift+1) + b.Sum, (a.Shift+1)*(b.Shift+1) - 1} }
	add := func(d digest, i int) digest { return merge(d, digest{uint64(i), 30}) }
	var want []op.Keyed[K, digest]
	indexes := map[K]int{}
	for i := range n {
		at, known := indexes[key(i)]
		if !known {
			at, indexes[key(i)], want = len(want), len(want), append(want, op.Keyed[K, digest]{Key: key(i)})
		}
		want[at].Value = add(want[at].Value, i)
	}
	for _, memory := range []int64{0, 1 << 20} {
		for _, merge := range []func(a, b digest) digest{merge, nil} {
			items := op.FromSlice(flow.New(flow.Options{Workers: 2, MaxMemory: memory}), upTo(n))
			expect.Equal(t, collect(t, op.Aggregate(items, key, add, merge)), want)
		}
	}
}
