// Package nats connects pipelines to NATS JetStream: as an output (Publish, To),
// as an input (Subscribe, From), and as the place for checkpoints (OpenStore).
//
// Each takes a URL of the form nats://HOST:PORT/SUBJECT. It may name several
// servers, separated by commas, and start with USER:PASSWORD@ or TOKEN@. The
// scheme tls:// insists on TLS.
//
// An output stores every record once and in order, through crashes and outages
// of any length. Messages are spooled with the checkpoint and published after
// it. When an acknowledgement is missing, the stream is read back to see what
// arrived, so nothing rests on JetStream's duplicate window lasting.
//
// Package embedded runs a server inside the process.
package nats

// The files are in five groups:
//
//	output*    records become pages of messages, which a sink spools with each checkpoint
//	delivery*  a spool gets into the stream once: by batches or singly, settling any doubt
//	input*     a reader follows a stream from a bookmark
//	store*     a journal of deltas, and blobs, in a bucket
//	others     what all share: a link that outlasts outages, its streams, and subjects
