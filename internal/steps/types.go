package steps

import (
	"fmt"
	"strings"

	"github.com/streamer/streamer/internal/expr"
	"github.com/streamer/streamer/internal/record"
)

var conversions = map[string]func(record.Locale, record.Value) record.Value{
	"int": expr.Whole, "number": record.Locale.Number, "time": record.Locale.Time, "bool": record.Locale.Bool,
	"text": func(_ record.Locale, v record.Value) record.Value {
		if v.IsNull() {
			return v
		}
		if v.IsText() {
			return record.NewText(v.Text(), v.Traits())
		}
		return record.NewText(v.String(), 0)
	},
}

// Types converts fields, given as 'id:int,price:number,ts:time,paid:bool,zip:text'.
func Types(source string, locale record.Locale) (Step, error) {
	var list []expr.Named
	types := map[string]string{}
	for item := range strings.SplitSeq(source, ",") {
		colon := strings.LastIndexByte(item, ':')
		name, kind := strings.TrimSpace(item[:max(colon, 0)]), strings.ToLower(strings.TrimSpace(item[colon+1:]))
		if name == "" || conversions[kind] == nil {
			return nil, fmt.Errorf("%q is not NAME:TYPE, with a type of int, number, time, bool or text", item)
		}
		list, types[name] = append(list, expr.Named{Name: name, Expr: expr.Field(name, locale)}), kind
	}
	return setEach(list, func(w *workspace, block *record.Block, named expr.Named) (record.Column, error) {
		values, err := named.Eval(&w.Arena, block)
		if err != nil {
			return nil, err
		}
		convert, converted := conversions[types[named.Name]], w.Values.Take(len(values))
		for i, value := range values {
			converted[i] = convert(locale, value)
		}
		converted = w.rejectBad(block, converted, named.Name)
		return &record.Computed{Rows: block.Rows, Values: converted}, nil
	}), nil
}
