// Command library does the benchmark's filter jobs as a Go program would.
// Its arguments are the output's extension, the input and the output.
package main

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

type sale struct {
	ID       int64   `csv:"id"`
	Customer string  `csv:"customer"`
	Price    float64 `csv:"price"`
}

type order struct {
	sale
	Status string `csv:"status"`
}

type event struct {
	ID   int64  `json:"id"`
	Type string `json:"type"`
	User struct {
		ID int64 `json:"id"`
	} `json:"user"`
	Amount float64 `json:"amount"`
}

type purchase struct {
	ID     int64   `json:"id"`
	UserID int64   `json:"user_id"`
	Amount float64 `json:"amount"`
}

func main() {
	p, in, out := flow.New(flow.Options{}), os.Args[2], os.Args[3]
	switch os.Args[1] {
	case ".csv":
		orders := operators.Filter(fs.Read(p, codec.CSV[order](), in), func(o order) bool { return o.Status == "COMPLETE" && o.Price > 100 })
		fs.Write(operators.Map(orders, func(o order) sale { return o.sale }), codec.CSV[sale](), out)
	case ".jsonl":
		events := operators.Filter(fs.Read(p, codec.JSON[event](), in), func(e event) bool { return e.Type == "purchase" })
		fs.Write(operators.Map(events, func(e event) purchase { return purchase{e.ID, e.User.ID, e.Amount} }), codec.JSON[purchase](), out)
	case ".txt":
		lines := operators.Filter(fs.Read(p, codec.Lines(), in), func(line string) bool { return strings.Contains(line, "/checkout/") })
		fs.Write(lines, codec.Lines(), out)
	}
	if err := p.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
