// Package nats connects pipelines to NATS JetStream: as an output (Publish, To),
// as an input (Subscribe, From), and as the place for checkpoints (OpenStore).
//
// Each takes a URL of the form nats://HOST:PORT/SUBJECT. It may name several
// servers, separated by commas, and start with USER:PASSWORD@ or TOKEN@. The
// scheme tls:// requires TLS.
//
// An output stores every record once and in order, through crashes and outages
// of any length. Messages are spooled with the checkpoint and published after
// it. When an acknowledgement is missing, the stream is searched to see what
// arrived, so nothing depends on the length of JetStream's duplicate window.
//
// Package embedded runs a server inside the process.
package nats

// A record becomes a NATS message in these steps:
//
//	output.go           To adds the encoder, the pager and the sink to the pipeline
//	output_pager.go     pager.step makes a message of the record, and adds it to a page
//	output_sink.go      sink.Write appends the page to a spool, which Prepare seals;
//	                    once the checkpoint is saved, Commit opens the spool again
//	publisher.go        publisher.publish runs one delivery for the spool
//	delivery.go         the delivery goes through its phases, of which one is sending
//	delivery_groups.go  sendGroup reads the messages from the spool, and passes a group
//	                    of them to delivery_batch.go or delivery_singles.go
//	delivery_sender.go  the sender adds the headers, and hands the message to the NATS client
//
// A message becomes records in these:
//
//	input_reader.go     a reader follows the stream from a bookmark
//	input_source.go     the source emits the messages in batches
//	input_decode.go     the workers decode them
//
// Connections, retries and streams are in internal/nats/natsclient, and the store
// is in internal/nats/natsstore.
