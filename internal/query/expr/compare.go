package expr

import (
	"cmp"
	"encoding/binary"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// An outcome is the result of comparing two values; an operator is the set of
// outcomes for which it holds.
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

func (o outcome) orders() bool { return o&less == 0 != (o&greater == 0) }

func (o outcome) mirrored() outcome { return o&^(less|greater) | o&less<<2 | o&greater>>2 }

// A test compares a value to something fixed. The outcome is 0 if the value returned is Bad.
type test func(s *scope, v record.Value) (outcome, record.Value)

func verdict(holds, got outcome, bad record.Value) record.Value {
	if got == 0 {
		return bad
	}
	return record.NewBool(holds&got != 0)
}

func (c *compiler) comparison(holds outcome, left, right node) node {
	if left.constant != nil && right.constant == nil {
		left, right, holds = right, left, holds.mirrored()
	}
	if right.constant == nil {
		return node{isBool: true, eval: func(s *scope, rows []uint32) []record.Value {
			lefts, rights, results := left.eval(s, rows), right.eval(s, rows), s.Values.Take(len(rows))
			for i := range results {
				got, bad := s.compare(lefts[i], rights[i])
				results[i] = verdict(holds, got, bad)
			}
			return results
		}}
	}
	literal := *right.constant
	if literal.IsNumber() {
		return compareToNumber(holds, left, literal)
	}
	against, onlyText := literalTest(c.locale, literal, holds.orders())
	onlyText = onlyText && !holds.orders()
	return node{isBool: true, eval: func(s *scope, rows []uint32) []record.Value {
		values, results := left.eval(s, rows), s.Values.Take(len(rows))
		var others []uint32
		if onlyText {
			others = equalTexts(results, values, s.Rows.Take(len(rows))[:0], literal.Text(), holds == equal)
		} else {
			others = s.Sequence(len(rows))
		}
		for _, i := range others {
			got, bad := against(s, values[i])
			results[i] = verdict(holds, got, bad)
		}
		return results
	}}
}

// equalTexts compares the values that are text, and appends the indexes of the others.
// Lengths and first bytes are compared without a branch, as the outcome is often random.
func equalTexts(results, values []record.Value, others []uint32, literal string, wantSame bool) []uint32 {
	var head [8]byte
	short := copy(head[:], literal) == len(literal)
	want, mask := binary.LittleEndian.Uint64(head[:]), uint64(1)<<(8*min(len(literal), 8))-1
	results = results[:len(values)]
	for i := range values {
		if !values[i].IsText() {
			others = append(others, uint32(i))
			continue
		}
		text := values[i].Text()
		word, ok := unchecked.Peek8(text)
		same := (word^want)&mask|uint64(len(text)^len(literal)) == 0
		if !ok || !short && same {
			same = text == literal
		}
		results[i] = record.NewBool(same == wantSame)
	}
	return others
}

func compareToNumber(holds outcome, left node, literal record.Value) node {
	// The literal's digits at each scale at which it has some, so that cells need no aligning.
	var scaled [20]struct {
		digits int64
		exact  bool
	}
	for scale := range scaled {
		if same := record.Add(literal, record.NewDecimal(0, scale)); same.Kind() == record.Decimal && same.Scale() == scale {
			scaled[scale].digits, scaled[scale].exact = same.Digits(), true
		}
	}
	return node{isBool: true, eval: func(s *scope, rows []uint32) []record.Value {
		values := left.eval(s, rows)
		results := s.Numbers(s.Arena, values)
		for i := range results {
			if number := &results[i]; number.Kind() == record.Decimal && scaled[number.Scale()].exact {
				a, b := number.Digits(), scaled[number.Scale()].digits
				*number = record.NewBool(holds>>uint(1+one(a > b)-one(a < b))&1 != 0)
			} else {
				got, bad := s.compare(values[i], literal)
				*number = verdict(holds, got, bad)
			}
		}
		return results
	}}
}

// literalTest returns the comparison with a constant, and whether that is
// simply one of texts when the value is text.
func literalTest(locale record.Locale, literal record.Value, ordering bool) (_ test, onlyText bool) {
	general := func(s *scope, v record.Value) (outcome, record.Value) { return s.compare(v, literal) }
	switch {
	case literal.IsNull():
		return func(_ *scope, v record.Value) (outcome, record.Value) {
			if v.IsEmpty() && !ordering {
				return equal, v
			}
			return unless(v, unordered)
		}, false
	case !literal.IsText():
		return general, false
	}
	// A literal that is a date asks for a time, however the value spells it.
	moment, isDate := locale.TryTime(literal)
	isDate = isDate && moment.Kind() == record.Time && (ordering || len(literal.Text()) >= len("2006-01-02"))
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
			return unless(v, unordered) // 200 is just not "OK"
		}
		return got, bad
	}, !isDate
}

// unless returns an outcome, unless v is Bad.
func unless(v record.Value, got outcome) (outcome, record.Value) {
	if v.Kind() == record.Bad {
		return 0, v
	}
	return got, v
}

// compare converts two values to the more definite type of the two.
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
		a, b = s.alike(a, b)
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

// alike returns two cells as numbers if both are, else as times, else as they are.
func (s *scope) alike(a, b record.Value) (_, _ record.Value) {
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
