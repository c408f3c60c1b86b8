package codec_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

func ExampleCSV() {
	type Order struct {
		ID    int      `csv:"Order ID" json:"id"`
		Price *float64 `csv:"price" json:"price"`
	}
	input := fs.Input{Paths: []string{"-"}, Stdin: strings.NewReader("Order ID,Price\n1,9.5\n2,\n3,free\n")}

	p := flow.New(flow.Options{})
	fs.Write(fs.From(p, codec.CSV[Order](), input), codec.JSON[Order](), "-")
	var rejects []flow.Reject
	operators.ToSlice(p.Rejects(), &rejects)
	if err := p.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(rejects[0])
	// Output:
	// {"id":1,"price":9.5}
	// {"id":2,"price":null}
	// -:4: field "price": "free" is not a number
}

// A codec for a format with one record per line is one function for each direction.
func ExampleParseLines() {
	type Metric struct {
		Name  string
		Value float64
	}
	statsd := codec.ParseLines(func(line string) (Metric, error) {
		if strings.HasPrefix(line, "#") {
			return Metric{}, codec.ErrSkipLine
		}
		name, rest, _ := strings.Cut(line, ":")
		number, _, _ := strings.Cut(rest, "|")
		value, err := strconv.ParseFloat(number, 64)
		return Metric{name, value}, err
	})
	plain := codec.FormatLines(func(m Metric) (string, error) { return fmt.Sprint(m.Name, " = ", m.Value), nil })
	input := fs.Input{Paths: []string{"-"}, Stdin: strings.NewReader("# web\nlogins:3|c\nload:high|g\nload:0.5|g\n")}

	p := flow.New(flow.Options{})
	fs.Write(fs.From(p, statsd, input), plain, "-")
	var rejects []flow.Reject
	operators.ToSlice(p.Rejects(), &rejects)
	if err := p.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(rejects[0])
	// Output:
	// logins = 3
	// load = 0.5
	// -:3: strconv.ParseFloat: parsing "high": invalid syntax
}
