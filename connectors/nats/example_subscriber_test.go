package nats_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// A subscriber needs only the NATS client. Its durable consumer remembers what it
// has acknowledged, so each visit goes on where the last one ended.
func Example_durableSubscriber() {
	ctx := context.Background()
	url, _, cleanUp := exampleSetting()
	defer cleanUp()
	p := flow.New(flow.Options{})
	lines := operators.FromSlice(p, []string{`{"id":1,"price":250}`, `{"id":2,"price":120.5}`, `{"id":3,"price":999}`})
	nats.Publish(lines, codec.Lines(), url+"/orders")
	check(p.Run(ctx))

	visit := func(count int) {
		conn, err := natsgo.Connect(url)
		check(err)
		defer conn.Close()
		js, err := jetstream.New(conn)
		check(err)
		consumer, err := js.CreateOrUpdateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "billing"})
		check(err)
		batch, err := consumer.Fetch(count)
		check(err)
		for message := range batch.Messages() {
			var order Order
			check(json.Unmarshal(message.Data(), &order))
			// A message comes again if its acknowledgement is lost. To act only
			// once, save its stream sequence together with the effect.
			meta, err := message.Metadata()
			check(err)
			fmt.Printf("sequence %d: bill order %d for %.2f\n", meta.Sequence.Stream, order.ID, order.Price)
			check(message.DoubleAck(ctx))
		}
		check(batch.Error())
	}
	visit(2)
	fmt.Println("restart")
	visit(1)
	// Output:
	// sequence 1: bill order 1 for 250.00
	// sequence 2: bill order 2 for 120.50
	// restart
	// sequence 3: bill order 3 for 999.00
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
