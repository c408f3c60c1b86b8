package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPlacementIsEvenAndMovesLittle(t *testing.T) {
	random, was := rand.New(rand.NewPCG(1, 2)), placement{}
	shuffles := [][]int{{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, {20}, {30, 31, 32}}
	workers := []string{"first"}
	for step := range 300 {
		changed := fmt.Sprint(step)
		if i := random.IntN(len(workers)); i > 0 && random.IntN(3) > 0 {
			changed = workers[i]
			workers = slices.Delete(workers, i, i+1)
		} else {
			workers = append(workers, changed)
		}
		now := was.balanced(shuffles, workers)
		for _, lanes := range shuffles {
			shares := make([]int, len(workers))
			for _, lane := range lanes {
				shares[slices.Index(workers, now[lane])]++
				if step > 0 && now[lane] != was[lane] && now[lane] != changed && was[lane] != changed {
					t.Fatalf("%d moves from %s to %s as %s comes or goes", lane, was[lane], now[lane], changed)
				}
			}
			if slices.Max(shares) > slices.Min(shares)+1 {
				t.Fatalf("the shares of %v are %v", lanes, shares)
			}
		}
		was = now
	}
}
