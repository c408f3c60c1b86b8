package steps

import (
	"fmt"
	"strings"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

type conversion = func(record.Locale, *record.Arena, []record.Value) []record.Value

var conversions = map[string]conversion{
	"number": record.Locale.Numbers, "time": each(record.Locale.Time), "bool": each(record.Locale.Bool),
	"int": func(locale record.Locale, a *record.Arena, values []record.Value) []record.Value {
		numbers := locale.Numbers(a, values)
		for i := range numbers {
			if numbers[i].Kind() != record.Decimal || numbers[i].Scale() != 0 {
				numbers[i] = expr.Whole(locale, values[i])
			}
		}
		return numbers
	},
	"text": each(func(_ record.Locale, v record.Value) record.Value {
		if v.IsEmpty() {
			return v
		}
		if v.IsText() {
			return record.NewText(v.Text(), v.Traits())
		}
		return record.NewText(v.String(), 0)
	}),
}

func each(convert func(record.Locale, record.Value) record.Value) conversion {
	return func(locale record.Locale, a *record.Arena, values []record.Value) []record.Value {
		converted := a.Values.Take(len(values))
		for i, value := range values {
			converted[i] = convert(locale, value)
		}
		return converted
	}
}

// Types converts fields, given as 'id:int,price:number,ts:time,paid:bool,zip:text'.
func Types(source string, locale record.Locale) (Step, error) {
	var list []expr.Named
	types := map[string]string{}
	for item := range strings.SplitSeq(source, ",") {
		colon := strings.LastIndexByte(item, ':')
		name, kind := strings.TrimSpace(item[:max(colon, 0)]), strings.ToLower(strings.TrimSpace(item[colon+1:]))
		if name == "" || conversions[kind] == nil {
			return Step{}, fmt.Errorf("%q is not NAME:TYPE, with a type of int, number, time, bool or text", item)
		}
		list, types[name] = append(list, expr.Named{Name: name, Expr: expr.Field(name, locale)}), kind
	}
	return setEach(list, func(w *workspace, block *record.Block, named expr.Named) (record.Column, error) {
		values, err := named.Eval(&w.Arena, block)
		if err != nil {
			return nil, err
		}
		converted := w.rejectBad(block, conversions[types[named.Name]](locale, &w.Arena, values), named.Name)
		return &record.Computed{Rows: block.Rows, Values: converted}, nil
	}), nil
}
