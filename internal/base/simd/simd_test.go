package simd

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func onBothKernels(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	t.Cleanup(func() { Vector = hasVector })
	for name, vector := range map[string]bool{"vector": true, "portable": false} {
		t.Run(name, func(t *testing.T) {
			if vector && !hasVector {
				t.Skip("this processor has no AVX2")
			}
			Vector = vector
			test(t, rand.New(rand.NewPCG(1, 2)))
		})
	}
}

func randomText(random *rand.Rand, size int, alphabet string) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func TestPositionsFindsExactlyTheMembers(t *testing.T) {
	var all []byte
	for c := range 256 {
		all = append(all, byte(c))
	}
	onBothKernels(t, func(t *testing.T, random *rand.Rand) {
		for round := range 3000 {
			members := randomText(random, 1+random.IntN(40), string(all[:128]))
			alphabet := []string{string(all), string(all[:128]), members, members + "abc"}[round%4]
			size := random.IntN(300)
			if round%50 < 4 {
				size += stride - 150
			}
			text := randomText(random, size, alphabet)

			want, wantASCII := []uint32{7}, true
			for i, c := range []byte(text) {
				if strings.IndexByte(members, c) >= 0 {
					want = append(want, uint32(i))
				}
				wantASCII = wantASCII && c < 0x80
			}
			got, ascii := NewSet(members).Positions([]uint32{7}, text)
			if !slices.Equal(got, want) || ascii != wantASCII {
				t.Fatalf("set %q in %q: got %v, %v; want %v, %v", members, text, got, ascii, want, wantASCII)
			}
		}
	})
}

func TestIndexAgreesWithStrings(t *testing.T) {
	onBothKernels(t, func(t *testing.T, random *rand.Rand) {
		for round := range 20000 {
			alphabet := []string{"ab", "abcdefg\xff"}[round%2]
			text, part := randomText(random, random.IntN(200), alphabet), randomText(random, random.IntN(9), alphabet)
			if got := Index(text, part); got != strings.Index(text, part) {
				t.Fatalf("Index(%q, %q) = %v", text, part, got)
			}
		}
	})
}
