package steps

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// Some blocks have only small whole numbers or only booleans, which are their own codes, and others do not.
func TestKeysWithCodesAreThoseWithout(t *testing.T) {
	const blockSize = 20
	families := [][]string{{"0", "1"}, {"true", "false"}, {"0", "1", "2", "5"}, {"1", "300"}, {"1", "-1"}, {"1", "0.1"}, {"1", "4294967297"}, {"0", "null"}}
	random, counts := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	var input, firsts []string
	for range 200 {
		a, b := families[random.IntN(len(families))], families[random.IntN(3)]
		for range blockSize {
			key := fmt.Sprintf(`"x":%s,"y":%s`, a[random.IntN(len(a))], b[random.IntN(len(b))])
			if counts[key] == 0 {
				firsts = append(firsts, key)
			}
			counts[key]++
			input = append(input, "{"+key+"}")
		}
	}
	var groups, distinct strings.Builder
	for _, key := range firsts {
		fmt.Fprintf(&groups, "{%s,'n':%d}\n", key, counts[key])
		fmt.Fprintf(&distinct, "{%s}\n", key)
	}

	pieces, computed := cut(map[string]string{"in.jsonl": strings.Join(input, "\n")}, blockSize), must(Select("x = x ?? nil, y = y ?? nil", locale))
	for want, step := range map[string]Step{groups.String(): agg("x, y", "n = count()"), distinct.String(): must(Distinct("x, y", 0, locale))} {
		var got outcome
		expect.NoError(t, got.run(t, flow.Options{}, pieces, computed, step))
		got.expect(t, want)
	}
}
