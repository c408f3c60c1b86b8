package nats

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
)

// A messageDecoder decodes one worker's messages. It detects each message's dialect anew,
// because producers may differ, and a restart must not change how a message is read.
type messageDecoder[T any] struct {
	decoder flow.Decoder[T]
	scanner flow.Scanner[T]
	stats   *flow.StageStats
}

func (d *messageDecoder[T]) step(ctx context.Context, in *flow.Batch[inputMessage], out *flow.Batch[T]) error {
	d.scanner.Reset()
	for _, message := range in.Items {
		var err error
		if whole := d.decoder.Whole(message.file); whole != nil {
			err = d.decodeWhole(ctx, whole, message.data, out)
		} else {
			err = d.decode(message, out)
		}
		if err != nil {
			out.Rejects = append(out.Rejects, flow.Reject{Origin: flow.Origin{File: message.file}, Cause: err, Record: message.data})
		}
	}
	// A bad message counts as a bad record. As a failed file it would get a log line of its own.
	for i := range out.Rejects {
		out.Rejects[i].WholeFile = false
	}
	return ctx.Err()
}

func (d *messageDecoder[T]) decodeWhole(ctx context.Context, read flow.WholeReader[T], data []byte, out *flow.Batch[T]) error {
	for section, err := range read(ctx, bytes.NewReader(data), int64(len(data)), 0) {
		if err == nil {
			d.stats.Records.Add(section.Records)
			err = section.Decode(out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *messageDecoder[T]) decode(message inputMessage, out *flow.Batch[T]) (err error) {
	data := message.data
	if transcode := d.decoder.Transcoder(data); transcode != nil {
		data, err = io.ReadAll(transcode(bytes.NewReader(data)))
		if err != nil {
			return err
		}
	}
	if !bytes.HasSuffix(data, []byte("\n")) {
		// A message is complete, so its last line must not be taken for one that was cut
		// off. This also makes an empty message an empty line.
		data = append(slices.Clip(data), '\n')
	}
	head, err := d.decoder.Inspect(message.file, data, flow.AtEOF)
	if err != nil {
		return err
	}
	run := d.scanner.Scan(head.Dialect, data[head.Bytes:], flow.AtEOF)
	if run.Records == 0 && run.Dialect == "" && head.Lines > 0 && len(bytes.TrimSpace(data)) > 0 {
		return option.Error("the message has only a header: if it is a bare row, name its columns with --columns")
	}
	for at := (flow.Origin{File: message.file, Line: int64(head.Lines) + 1, Offset: int64(head.Bytes)}); ; {
		if run.Records > 0 {
			d.stats.Records.Add(int64(run.Records))
			run.Decode(at, out)
		}
		if run.Dialect == "" {
			return nil
		}
		at.Line, at.Offset = at.Line+int64(run.Lines), at.Offset+int64(run.Bytes)
		run = d.scanner.Scan(run.Dialect, data[at.Offset:], flow.AtEOF)
	}
}
