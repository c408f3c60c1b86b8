// Package pattern speeds up regular expressions. It first searches a text for the literals
// that every match must contain, and runs the regexp engine only if it finds them.
package pattern

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/base/simd"
)

// A Pattern is a compiled regular expression in RE2 syntax. It may be used concurrently.
type Pattern struct {
	engine *regexp.Regexp
	// needs lists sets of literals. Every match contains at least one literal of each set.
	needs [][]string
}

// Compile compiles a regular expression.
func Compile(source string) (*Pattern, error) {
	engine, err := regexp.Compile(source)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	needs := required(tree)
	slices.SortStableFunc(needs, func(a, b []string) int { return shortest(b) - shortest(a) })
	return &Pattern{engine, needs[:min(len(needs), 3)]}, nil
}

func shortest(texts []string) int {
	return len(slices.MinFunc(texts, func(a, b string) int { return len(a) - len(b) }))
}

// required returns the sets of literals that a match of tree needs.
func required(tree *syntax.Regexp) (needs [][]string) {
	switch tree.Op {
	case syntax.OpLiteral:
		// The engine lets U+FFFD match any byte that is not UTF-8.
		if tree.Flags&syntax.FoldCase == 0 && !slices.Contains(tree.Rune, utf8.RuneError) {
			return [][]string{{string(tree.Rune)}}
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range tree.Sub {
			needs = append(needs, required(part)...)
		}
	case syntax.OpAlternate:
		var oneOf []string
		for _, choice := range tree.Sub {
			own := required(choice)
			if own == nil {
				return nil
			}
			oneOf = append(oneOf, slices.MaxFunc(own, func(a, b []string) int { return shortest(a) - shortest(b) })...)
		}
		return [][]string{oneOf}
	}
	return needs
}

func (p *Pattern) mayMatch(text string) bool {
	for _, oneOf := range p.needs {
		if !slices.ContainsFunc(oneOf, func(part string) bool { return simd.Contains(text, part) }) {
			return false
		}
	}
	return true
}

// Names returns the names of the groups. The first is empty, and stands for the whole
// match.
func (p *Pattern) Names() []string { return p.engine.SubexpNames() }

// Matches reports whether text contains a match.
func (p *Pattern) Matches(text string) bool { return p.mayMatch(text) && p.engine.MatchString(text) }

// Find returns the start and end of the first match and each of its groups, or nil.
func (p *Pattern) Find(text string) []int {
	if !p.mayMatch(text) {
		return nil
	}
	return p.engine.FindStringSubmatchIndex(text)
}

// Replace replaces every match. In the template, $1 or ${name} is a group.
func (p *Pattern) Replace(text, template string) string {
	if !p.mayMatch(text) {
		return text
	}
	return p.engine.ReplaceAllString(text, template)
}
