package expr

import (
	"cmp"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// An outcome is the result of comparing two values. A comparison operator is represented
// as the set of outcomes for which it is true.
type outcome uint8

const (
	less outcome = 1 << iota
	equal
	greater
	unordered // a null is involved
)

var comparisons = map[string]outcome{
	"==": equal, "!=": less | greater | unordered,
	"<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

func outcomeOf(sign int) outcome { return 1 << (sign + 1) }

// orders reports whether the operator is one of <, <=, > and >=.
func (o outcome) orders() bool { return o&less == 0 != (o&greater == 0) }

// mirrored returns the operator that gives the same result with its operands swapped.
func (o outcome) mirrored() outcome { return o&^(less|greater) | o&less<<2 | o&greater>>2 }

// A literalComparer compares a value to a constant. If they cannot be compared, it returns
// the outcome 0 and a Bad value.
type literalComparer func(s *scope, v record.Value) (outcome, record.Value)

// comparisonResult returns whether an operator holds for an outcome, or bad if the
// comparison failed.
func comparisonResult(holds, got outcome, bad record.Value) record.Value {
	if got == 0 {
		return bad
	}
	return record.NewBool(holds&got != 0)
}

// comparison compiles a comparison, with fast paths for a constant operand.
func (c *compiler) comparison(holds outcome, left, right node) node {
	if left.constant != nil && right.constant == nil {
		left, right, holds = right, left, holds.mirrored()
	}
	result := c.compare(holds, left, right)
	result.typeOf, result.terms = always(types.Bool), c.term(holds, left, right)
	return result
}

// compare compiles a comparison whose constant, if it has one, is on the right.
func (c *compiler) compare(holds outcome, left, right node) node {
	if right.constant == nil {
		return node{isBool: true, eval: func(s *scope, rows []uint32) *record.Vector {
			lefts, rights, results := left.eval(s, rows), right.eval(s, rows), s.NewVector(record.Bool, len(rows))
			for _, i := range s.compareVectors(holds, lefts, rights, results.Bools) {
				got, bad := s.compare(lefts.At(int(i)), rights.At(int(i)))
				results.Put(int(i), comparisonResult(holds, got, bad))
			}
			return results
		}}
	}
	against, _ := compareToLiteral(c.locale, *right.constant, holds.orders())
	kernel := literalKernelFor(c.locale, holds, *right.constant)
	return node{isBool: true, eval: func(s *scope, rows []uint32) *record.Vector {
		values, results := left.eval(s, rows), s.NewVector(record.Bool, len(rows))
		for _, i := range kernel(s, values, results.Bools) {
			got, bad := against(s, values.At(int(i)))
			results.Put(int(i), comparisonResult(holds, got, bad))
		}
		return results
	}}
}

// compareToLiteral returns a comparer for a constant. onlyText says that, for a value that
// is text, the comparison is a plain comparison of texts.
func compareToLiteral(locale record.Locale, literal record.Value, ordering bool) (_ literalComparer, onlyText bool) {
	general := func(s *scope, v record.Value) (outcome, record.Value) { return s.compare(v, literal) }
	switch {
	case literal.IsNull():
		return func(_ *scope, v record.Value) (outcome, record.Value) {
			if v.IsEmpty() && !ordering {
				return equal, v
			}
			return unlessBad(v, unordered)
		}, false
	case !literal.IsText():
		return general, false
	}
	// If the literal is a date, compare as times, however the value is spelled.
	moment, isDate := dateLiteral(locale, literal, ordering)
	return func(s *scope, v record.Value) (outcome, record.Value) {
		got, bad := general(s, v)
		if isDate {
			if asTime, why := s.compare(v, moment); asTime != 0 || ordering {
				return asTime, why
			}
			if ambiguous, ok := s.TryTime(v); ok && v.IsText() && got != equal {
				return 0, ambiguous
			}
		}
		if got == 0 && !ordering {
			return unlessBad(v, unordered) // 200 == "OK" is false, not an error
		}
		return got, bad
	}, !isDate
}

// dateLiteral returns the time that a text literal stands for in a comparison, if any.
func dateLiteral(locale record.Locale, literal record.Value, ordering bool) (record.Value, bool) {
	if !literal.IsText() {
		return literal, false
	}
	moment, ok := locale.TryTime(literal)
	return moment, ok && moment.Kind() == record.Time && (ordering || len(literal.Text()) >= len("2006-01-02"))
}

// unlessBad returns got, or the outcome 0 if v is Bad.
func unlessBad(v record.Value, got outcome) (outcome, record.Value) {
	if v.Kind() == record.Bad {
		return 0, v
	}
	return got, v
}

// compare compares two values after converting them to a common type. A time, boolean or
// number on either side decides that type.
func (s *scope) compare(a, b record.Value) (outcome, record.Value) {
	either := func(kind record.Kind) bool { return a.Kind() == kind || b.Kind() == kind }
	switch {
	case either(record.Time):
		a, b = s.Time(a), s.Time(b)
	case either(record.Bool):
		a, b = s.Bool(a), s.Bool(b)
	case a.IsNumber() || b.IsNumber():
		a, b = s.Number(a), s.Number(b)
	case a.Kind() == record.Cell && b.Kind() == record.Cell && a.Text() != b.Text():
		a, b = s.convertCells(a, b)
	}
	switch {
	case a.Kind() == record.Bad:
		return 0, a
	case b.Kind() == record.Bad:
		return 0, b
	case a.IsNull() || b.IsNull():
		return unordered, a
	case a.IsNumber():
		return outcomeOf(record.CompareNumbers(a, b)), a
	case a.Kind() == record.Time || a.Kind() == record.Bool:
		return outcomeOf(cmp.Compare(a.Digits(), b.Digits())), a
	}
	return outcomeOf(strings.Compare(s.Text(a), s.Text(b))), a
}

// convertCells converts two cells to numbers if both are numbers, or else to times if both
// are times. Otherwise it returns them unchanged.
func (s *scope) convertCells(a, b record.Value) (_, _ record.Value) {
	for _, try := range [...]func(record.Locale, record.Value) (record.Value, bool){record.Locale.TryNumber, record.Locale.TryTime} {
		x, xOK := try(s.Locale, a)
		y, yOK := try(s.Locale, b)
		switch {
		case xOK && yOK:
			return x, y
		case xOK && record.IsNullWord(b.Text()) || yOK && record.IsNullWord(a.Text()):
			return record.Value{}, record.Value{}
		}
	}
	return a, b
}
