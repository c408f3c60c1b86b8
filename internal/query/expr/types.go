package expr

import (
	"slices"
	"strconv"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A typeRule returns the type of a result, given those of its inputs.
type typeRule func(inputs []types.Type) types.Type

// untyped is the kind of the result of arithmetic on values of unknown type. That is usually
// an exact number, but may be a float, a time or text, so Bind checks it against the values.
const untyped types.Kind = "number (inferred)"

// numberScale is the most decimal places that a value of type number has.
const numberScale = 9

// Type returns the expression's type, given those of the fields. It is unknown unless it
// follows from them. Pass it through Bind before giving it to a column.
func (e *Expr) Type(typeOf func(field string) types.Type) types.Type {
	fields := make([]types.Type, len(e.fields))
	for i, f := range e.fields {
		fields[i] = typeOf(f.name)
	}
	return e.root.typeOf(fields)
}

// TypeIn returns the expression's Type for the columns of a block.
func (e *Expr) TypeIn(block *record.Block) types.Type {
	return e.Type(func(field string) types.Type {
		column, _ := block.Column(field) // a missing field has no type
		if typed := record.AsTyped(column); typed.Inferred && typed.Type.Kind == types.Number {
			return types.Of(untyped)
		}
		return record.BindingType(column)
	})
}

// Bind returns a column of computed values with their type. A type that was presumed from
// untyped operands is left out if a value contradicts it, so that it costs no record.
func Bind(column record.Column, values *record.Vector, t types.Type) record.Column {
	switch {
	case t.Kind == untyped && anyBreaks(values, values.Kind == record.Decimal && (values.Len == 0 || slices.Max(values.Scales) <= numberScale), breaksNumber):
		return column
	case t.Kind == untyped:
		return record.Typed{Column: column, Type: types.Of(types.Number), Inferred: true}
	case t.Kind == types.Double && anyBreaks(values, values.IsNumber(), breaksFloat):
		return column
	}
	return record.Extracted(column, t)
}

// anyBreaks reports whether a test holds for some value. typedFit says that it can hold only
// for a misfit.
func anyBreaks(v *record.Vector, typedFit bool, breaks func(record.Value) bool) bool {
	if typedFit {
		return v.AnyMisfit(breaks)
	}
	for i := range v.Len {
		if breaks(v.At(i)) {
			return true
		}
	}
	return false
}

func breaksNumber(v record.Value) bool {
	if v.Kind() == record.Decimal || v.Kind() == record.Big {
		return v.Scale() > numberScale
	}
	return !v.IsEmpty()
}

func breaksFloat(v record.Value) bool {
	if v.IsNumber() || v.IsEmpty() {
		return false
	}
	_, err := strconv.ParseFloat(v.Text(), 64) // NaN and the infinities are held as text
	return err != nil
}

// settled returns a type for use inside another, where Bind cannot check it.
func settled(t types.Type) types.Type {
	if t.Kind == untyped {
		return types.Type{}
	}
	return t
}

func always(kind types.Kind) typeRule {
	return func([]types.Type) types.Type { return types.Of(kind) }
}

// giving returns f with a rule for the type of its result.
func (f function) giving(rule typeRule) function {
	f.gives = rule
	return f
}

// typeOfCall returns the rule for a call of f, whose inputs are the expression's fields.
func (f function) typeOfCall(arguments []node) typeRule {
	switch {
	case f.givesText:
		return always(types.String)
	case f.gives == nil:
		return always(types.Unknown)
	}
	return func(fields []types.Type) types.Type {
		inputs := make([]types.Type, len(arguments))
		for i, argument := range arguments {
			inputs[i] = argument.typeOf(fields)
		}
		return f.gives(inputs)
	}
}

// typeOfEither returns the rule for a result that is one of two nodes' values.
func typeOfEither(a, b node) typeRule {
	switch {
	case a.constant != nil && a.constant.IsNull():
		return b.typeOf
	case b.constant != nil && b.constant.IsNull():
		return a.typeOf
	}
	return func(fields []types.Type) types.Type { return CommonType(a.typeOf(fields), b.typeOf(fields)) }
}

func typeOfLiteral(v record.Value) types.Type {
	switch v.Kind() {
	case record.Text:
		return types.Of(types.String)
	case record.Bool:
		return types.Of(types.Bool)
	case record.Float:
		return types.Of(types.Double)
	case record.Decimal, record.Big:
		if _, fits := v.Int(); fits && v.Scale() == 0 {
			return types.Of(types.Int64)
		}
		return decimal(v.Scale())
	}
	return types.Type{}
}

func isInt(t types.Type) bool   { return t.Kind == types.Int32 || t.Kind == types.Int64 }
func isFloat(t types.Type) bool { return t.Kind == types.Float || t.Kind == types.Double }

func isTime(t types.Type) bool {
	return t.Kind == types.Date || t.Kind == types.Micros || t.Kind == types.Nanos
}

func isExact(t types.Type) bool {
	return isInt(t) || t.Kind == types.Uint64 || t.Kind == types.Decimal || t.Kind == types.Number
}

func isNumeric(t types.Type) bool { return isExact(t) || isFloat(t) || t.Kind == untyped }

func scaleOf(t types.Type) int {
	if t.Kind == types.Number {
		return numberScale
	}
	return t.Scale
}

// decimal returns the widest decimal of a scale, or a float if no decimal has that scale.
func decimal(scale int) types.Type {
	if scale >= types.MaxPrecision {
		return types.Of(types.Double)
	}
	return types.DecimalOf(types.MaxPrecision, scale)
}

// numericType returns the type of arithmetic whose exact results have the given scale.
func numericType(a, b types.Type, scale int) types.Type {
	switch {
	case isFloat(a) || isFloat(b):
		return types.Of(types.Double)
	case !isExact(a) || !isExact(b):
		return types.Of(untyped)
	case isInt(a) && isInt(b):
		return types.Of(types.Int64)
	case scale == numberScale && (a.Kind == types.Number || b.Kind == types.Number):
		return types.Of(types.Number)
	}
	return decimal(scale)
}

// SumType returns the type of a sum of numbers of two types.
func SumType(a, b types.Type) types.Type { return numericType(a, b, max(scaleOf(a), scaleOf(b))) }

// CommonType returns a type that holds the values of two others. It is unknown if there is none.
func CommonType(a, b types.Type) types.Type {
	switch {
	case a.Equal(b):
		return a
	case isNumeric(a) && isNumeric(b):
		return SumType(a, b)
	}
	return types.Type{}
}

func widened(in []types.Type) types.Type { return SumType(in[0], in[len(in)-1]) }

func productType(in []types.Type) types.Type {
	return numericType(in[0], in[1], scaleOf(in[0])+scaleOf(in[1]))
}

// additionType is the rule for + and -, which also take times.
func additionType(in []types.Type) types.Type {
	switch a, b := in[0], in[1]; {
	case isTime(a) && isTime(b):
		return decimal(6) // seconds, to the microsecond
	case isTime(a) && isNumeric(b) || isNumeric(a) && isTime(b):
		return types.Of(types.Micros)
	case isTime(a) || isTime(b):
		return types.Of(untyped)
	}
	return widened(in)
}

func plusType(in []types.Type) types.Type {
	switch a, b := in[0], in[1]; {
	case a.Kind == types.String && b.Kind == types.String:
		return a
	case a.Kind == types.String || b.Kind == types.String:
		return types.Of(untyped) // the text may or may not hold a number
	}
	return additionType(in)
}

// preparePower finds the type of a power. A small whole exponent keeps it exact.
func preparePower(f *function, arguments []node) error {
	f.gives = always(types.Double)
	if exponent := arguments[1].constant; exponent != nil {
		if times, whole := exponent.Int(); whole && times >= 0 && times <= maxExactExponent {
			f.gives = func(in []types.Type) types.Type { return numericType(in[0], in[0], scaleOf(in[0])*int(times)) }
		}
	} else {
		f.gives = func(in []types.Type) types.Type { return numericType(in[0], types.Type{}, 0) }
	}
	return nil
}

// prepareRound finds the type of round, which follows from a constant number of places.
func prepareRound(f *function, arguments []node) error {
	f.gives = always(types.Int64)
	if len(arguments) == 1 {
		f.kernel = roundKernel(0)
		return nil
	}
	f.gives = always(untyped)
	if constant := arguments[1].constant; constant != nil && constant.IsNumber() {
		places := max(clampedInt(*constant), 0)
		if clampedInt(*constant) >= 0 {
			f.kernel = roundKernel(places)
		}
		f.gives = func(in []types.Type) types.Type {
			if isExact(in[0]) && scaleOf(in[0]) <= places {
				return widened(in[:1])
			}
			return decimal(places)
		}
	}
	return nil
}

func commonType(in []types.Type) (common types.Type) {
	for i, t := range in {
		if i == 0 {
			common = t
		}
		common = CommonType(common, t)
	}
	return common
}

// extremeType is the rule for min and max, which turn text into numbers or times.
func extremeType(in []types.Type) types.Type {
	if slices.ContainsFunc(in, func(t types.Type) bool { return !isNumeric(t) && !isTime(t) }) {
		return types.Of(untyped)
	}
	if common := commonType(in); !isTime(common) {
		return common
	}
	return timeType(in)
}

func listType(in []types.Type) types.Type { return ListType(commonType(in)) }

// ListType returns the type of a list of an expression's values.
func ListType(element types.Type) types.Type {
	if settled(element).Known() {
		return types.ListOf(element)
	}
	return types.Type{}
}

func listOfTexts([]types.Type) types.Type    { return types.ListOf(types.Of(types.String)) }
func elementType(in []types.Type) types.Type { return in[0].Element() }

func sliceType(in []types.Type) types.Type {
	if in[0].Kind == types.List || in[0].Kind == types.String {
		return in[0]
	}
	return types.Type{}
}

// timeType is the rule for date and time, which give an instant.
func timeType(in []types.Type) types.Type {
	if in[0].Kind == types.Nanos {
		return types.Of(types.Nanos)
	}
	return types.Of(types.Micros)
}
