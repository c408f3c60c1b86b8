package codec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

func TestAmbiguousValuesNameTheOptionsThatDecideThem(t *testing.T) {
	type sale struct {
		Price float64
		Day   time.Time
	}
	read := func(options codec.Options) ([]sale, error) {
		input := fs.Input{Paths: []string{"-"}, Stdin: strings.NewReader("price\tday\n1,234\t03/04/2024\n")}
		return operators.Collect(t.Context(), fs.From(flow.New(flow.Options{}), codec.TSV[sale](options), input))
	}
	for want, options := range map[string]codec.Options{
		"codec.Options.DecimalMark": {DateOrder: "dmy"},
		"codec.Options.DateOrder":   {DecimalMark: ","},
		`must be "dmy" or "mdy"`:    {DateOrder: "ymd"},
	} {
		if _, err := read(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error that says %s", options, err, want)
		}
	}
	got, err := read(codec.Options{DecimalMark: ",", DateOrder: "dmy"})
	if err != nil || len(got) != 1 || got[0].Price != 1.234 || got[0].Day.Month() != time.April {
		t.Errorf("got %v, %v", got, err)
	}
}
