package simd

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func onAllKernels(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	t.Cleanup(func() { Vector, Wide = hasVector, hasWide })
	for _, name := range []string{"portable", "AVX2", "AVX-512"} {
		t.Run(name, func(t *testing.T) {
			Vector, Wide = name != "portable", name == "AVX-512"
			if Vector && !hasVector || Wide && !hasWide {
				t.Skip("this processor has no " + name)
			}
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
	onAllKernels(t, func(t *testing.T, random *rand.Rand) {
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
	onAllKernels(t, func(t *testing.T, random *rand.Rand) {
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
	onAllKernels(t, func(t *testing.T, random *rand.Rand) {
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

func TestAJoinerWritesWhatAppendWould(t *testing.T) {
	onAllKernels(t, func(t *testing.T, random *rand.Rand) {
		// Texts are cut from one, so that some are near the ends of pages.
		all := randomText(random, 3*4096, "abcdefgh")
		some := func(longest int) string { return all[random.IntN(len(all)-longest):][:random.IntN(longest)] }
		for round := range 2000 {
			var joiner Joiner
			lines := make([]string, 1+random.IntN(40))
			for range random.IntN(5) {
				label, texts := some(3+round%35), make([]string, len(lines))
				for i := range texts {
					if random.IntN(4) > 0 {
						texts[i] = some(5 + round%100)
					}
					lines[i] += label + texts[i]
				}
				joiner.Add(label, texts)
			}
			suffix, want, rows := some(34), "start", make([]uint32, random.IntN(60))
			joiner.Add(suffix, nil)
			for i := range rows {
				rows[i] = random.Uint32N(uint32(len(lines)))
				want += lines[rows[i]] + suffix
			}
			room := make([]byte, 4000)
			size := 5 + random.IntN(2000)
			if got := joiner.Append(append(room[:0:size], "start"...), rows); string(got) != want {
				t.Fatalf("round %d: got %q, want %q", round, got, want)
			}
			if slices.Max(room[size:]) > 0 {
				t.Fatalf("round %d wrote past the capacity", round)
			}
		}
	})
}
