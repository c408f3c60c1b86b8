package pattern

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
)

func TestAgreesWithTheEngineAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(parts []string, most int) (text string) {
		for range 1 + random.IntN(most) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	syntax := []string{"a", "b", "ab", "é", "(", ")", "(", ")", "|", "+", "*", "?", ".", "^", "$", "(?i)", "[ab]", "{0,2}", `\x{fffd}`}
	for range 20000 {
		source := pick(syntax, 7)
		engine, err := regexp.Compile(source)
		if err != nil {
			continue
		}
		p, err := Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		for range 10 {
			text := pick([]string{"a", "b", "A", "é", "c", "\xff"}, 6)
			if p.Matches(text) != engine.MatchString(text) || !slices.Equal(p.Find(text), engine.FindStringSubmatchIndex(text)) ||
				p.Replace(text, "<$0>") != engine.ReplaceAllString(text, "<$0>") {
				t.Fatalf("%q on %q", source, text)
			}
		}
	}
}
