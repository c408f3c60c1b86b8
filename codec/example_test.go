package codec_test

import (
	"context"
	"fmt"
	"log"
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
