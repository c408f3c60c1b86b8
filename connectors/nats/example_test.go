package nats_test

import (
	"context"
	"os"
	"path/filepath"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/nats/embedded"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

type Order struct {
	ID     int     `csv:"id" json:"id"`
	Status string  `csv:"status" json:"status"`
	Price  float64 `csv:"price" json:"price"`
}

// Every large order in a file that appears in the inbox is published exactly
// once, however often the program is killed and started again.
func Example() {
	url, dir, cleanUp := exampleSetting() // a server, and dir/inbox/orders.csv
	defer cleanUp()
	state, err := checkpoint.Open(dir + "/state")
	check(err)
	defer state.Close()

	p := flow.New(flow.Options{Store: state})
	orders := fs.Watch(p, codec.CSV[Order](), dir+"/inbox")
	large := operators.Filter(orders, func(o Order) bool { return o.Price > 100 })
	nats.Publish(large, codec.JSON[Order](), url+"/orders.{status}")

	ctx, stop := context.WithCancel(context.Background())
	go func() { // a subscriber, which has seen enough after two
		defer stop()
		check(nats.Print(ctx, os.Stdout, nats.Input{URL: url + "/orders.*", Watch: true}, 2, nil))
	}()
	check(p.Run(ctx))
	// Output:
	// {"id":1,"status":"paid","price":250}
	// {"id":3,"status":"new","price":120.5}
}

// exampleSetting starts a server, and makes a directory with an inbox.
func exampleSetting() (url, dir string, cleanUp func()) {
	dir, err := os.MkdirTemp("", "example-")
	check(err)
	check(os.Mkdir(filepath.Join(dir, "inbox"), 0o700))
	check(os.WriteFile(filepath.Join(dir, "inbox", "orders.csv"), []byte("id,status,price\n1,paid,250\n2,paid,19.9\n3,new,120.5\n"), 0o600))
	server, err := embedded.Start(embedded.Options{Address: "127.0.0.1:0", Dir: filepath.Join(dir, "nats")})
	check(err)
	return server.URL(), dir, func() {
		server.Close()
		check(os.RemoveAll(dir))
	}
}
