package expr

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
)

// A Comparison tests a field against a constant, which is a number, a text or a time.
type Comparison struct {
	Field string
	// Operator is ==, <, <=, > or >=.
	Operator string
	Constant record.Value
}

// leadingTerms are the Comparisons that start a chain of `and`.
type leadingTerms struct {
	comparisons []Comparison
	whole       bool // the chain has no other term
}

// Comparisons returns the terms that a condition starts with, in the order in which it tests
// them. A record passes only if all hold. whole reports that the condition has no other term.
func (e *Expr) Comparisons() (comparisons []Comparison, whole bool) {
	return e.root.terms.comparisons, e.root.terms.whole
}

func (t leadingTerms) and(next leadingTerms) leadingTerms {
	if !t.whole {
		return t
	}
	return leadingTerms{slices.Concat(t.comparisons, next.comparisons), next.whole}
}

// term describes a comparison whose constant, if it has one, is on the right.
func (c *compiler) term(holds outcome, left, right node) leadingTerms {
	if left.field == "" || right.constant == nil || holds&unordered != 0 {
		return leadingTerms{}
	}
	literal := *right.constant
	if moment, isDate := dateLiteral(c.locale, literal, holds.orders()); isDate {
		literal = moment
	}
	for operator, outcomes := range comparisons {
		if outcomes == holds && (literal.IsNumber() || literal.Kind() == record.Text || literal.Kind() == record.Time) {
			return leadingTerms{[]Comparison{{left.field, operator, literal}}, true}
		}
	}
	return leadingTerms{}
}
