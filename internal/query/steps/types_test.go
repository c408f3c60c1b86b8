package steps

import (
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/convert"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// Types converts fields, given as 'id:int, price:decimal(10,2), user.tags:list<text>'.
func Types(source string, locale record.Locale) (Step, error) {
	declared, err := convert.ParseDeclarations(source)
	if err != nil {
		return Step{}, err
	}
	return Declare(nil, declared.Fields, locale), nil
}

func TestAnAliasBesideItsFieldKeepsItsValue(t *testing.T) {
	schema := []convert.Field{{Name: "qty", Type: types.Of(types.Int64), Aliases: []string{"n"}}}
	files := map[string]string{"a.csv": "n,qty\nx,1\n", "b.jsonl": `{"qty":2,"n":"y"}` + "\n" + `{"qty":"z","n":0}` + "\n" + `{"n":"3"}` + "\n"}
	var o outcome
	expect.NoError(t, o.run(t, flow.Options{}, cut(files, 2), Declare(schema, nil, locale)))
	o.expect(t, `
		{'qty':1,'n':'x'}
		{'qty':2,'n':'y'}
		{'qty':3}`, `b.jsonl:2: qty: "z" is not a number (declared as int)`)
}
