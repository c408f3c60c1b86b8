package iceberg

import (
	"flag"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func parse(t *testing.T, typeName, text string) (table.Value, types.Type) {
	t.Helper()
	of, _ := primitive(typeName)
	v, err := table.ParseValue(text, of)
	expect.NoError(t, err)
	return v, of
}

// The figures are those of the specification's appendix.
func TestBucketHash(t *testing.T) {
	for _, c := range []struct {
		typeName, text string
		want           int32
	}{
		{"int", "34", 2017239379}, {"long", "34", 2017239379}, {"decimal(9,2)", "14.20", -500754589}, {"decimal(9,2)", "14.2", -500754589},
		{"date", "2017-11-16", -653330422}, {"timestamp", "2017-11-16T22:31:08", -2047944441},
		{"timestamptz", "2017-11-16T14:31:08-08:00", -2047944441}, {"string", "iceberg", 1210000089}, {"binary", "\x00\x01\x02\x03", -188683207},
	} {
		v, of := parse(t, c.typeName, c.text)
		equal(t, c.typeName, int32(hash(v.Value, of)), c.want)
	}
}

func TestTransformsRoundDown(t *testing.T) {
	for _, c := range [][4]string{
		{"year", "date", "1969-12-31", "-1"}, {"month", "date", "1969-12-31", "-1"}, {"month", "timestamptz", "1971-02-01T00:00:00Z", "13"},
		{"day", "timestamp", "1969-12-31T23:59:59", "1969-12-31"}, {"hour", "timestamptz", "1969-12-31T23:59:59Z", "-1"},
		{"truncate[10]", "int", "-1", "-10"}, {"truncate[50]", "decimal(9,2)", "10.65", "10.50"}, {"truncate[50]", "decimal(9,2)", "-0.01", "-0.50"},
		{"truncate[2]", "string", "äöü", "äö"}, {"truncate[9]", "string", "äöü", "äöü"}, {"void", "int", "1", ""},
	} {
		v, of := parse(t, c[1], c[2])
		apply, _ := transform(c[0], of)
		equal(t, c[0]+" of "+c[2], apply(v.Value).String(), c[3])
	}
}

func TestDecimalBoundsComeBack(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	of := types.DecimalOf(38, 3)
	rapid.Check(t, func(r *rapid.T) {
		digits := new(big.Int).Lsh(big.NewInt(rapid.Int64().Draw(r, "digits")), rapid.UintRange(0, 60).Draw(r, "shift"))
		v := table.NewDecimal(digits, of.Scale)
		if encoded, _ := encodeBound(v, of, true); decodeBound(encoded, of).String() != v.String() {
			r.Fatalf("%s came back as %s", v, decodeBound(encoded, of))
		}
	})
}
