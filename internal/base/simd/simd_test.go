package simd

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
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

func TestParseDecimalsReadsOnlyJSONNumbers(t *testing.T) {
	number := regexp.MustCompile(`^-?(0|[1-9]\d*)(?:\.(\d+))?$`)
	onBothKernels(t, func(t *testing.T, random *rand.Rand) {
		texts := make([]string, 50_000)
		for i := range texts {
			texts[i] = randomText(random, random.IntN(19), []string{"0123456789000.", "01-.", "0123456789", "12345678.-e/: \xb0"}[i%4])
		}
		digits, scales, others := make([]int64, len(texts)), make([]uint8, len(texts)), make([]uint32, len(texts))
		others = others[:ParseDecimals(texts, digits, scales, others)]
		if read := len(texts) - len(others); read < len(texts)/10 {
			t.Errorf("only %d texts were read", read)
		}
		for i, text := range texts {
			if _, left := slices.BinarySearch(others, uint32(i)); left {
				continue
			}
			parts := number.FindStringSubmatch(text)
			want, _ := strconv.ParseInt(strings.Replace(text, ".", "", 1), 10, 64)
			if parts == nil || digits[i] != want || int(scales[i]) != len(parts[2]) || want == 0 && text[0] == '-' {
				t.Fatalf("%q was read as %d with scale %d", text, digits[i], scales[i])
			}
		}
	})
}
