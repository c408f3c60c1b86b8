package s3

import (
	"cmp"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
)

// Output describes where and how To writes. It is the same type as fs.Output.
type Output = fs.Output

// Write is To with the default client and options.
func Write[T any](in flow.Stream[T], encoder flow.Encoder[T], url string) {
	To(in, encoder, NewClient(Config{}), Output{Path: url})
}

// To ends a stream in parts below a prefix, or in one object if the URL ends in
// an extension. It is fs.To with the client's Store.
//
// An atomic pipeline shows its parts at its end, and then writes _SUCCESS, which
// lists them. Any other needs a prefix, to which it adds parts that hold each
// record exactly once.
func To[T any](in flow.Stream[T], encoder flow.Encoder[T], client *Client, output Output) {
	output.Store = client.Store()
	output.GiveUp = cmp.Or(output.GiveUp, client.config.GiveUp, defaultGiveUp)
	fs.To(in, encoder, output)
}
