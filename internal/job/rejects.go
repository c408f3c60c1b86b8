package job

import (
	"context"
	"encoding/json"
	"io"

	"github.com/streamer/streamer/flow"
)

type rejectsEncoder struct{}

func (rejectsEncoder) Sealer(string) func(io.Writer, io.Reader) error { return nil }

func (rejectsEncoder) Encode(rejects flow.Stream[flow.Reject], to flow.Target) flow.Stream[flow.Chunk] {
	layout := &flow.Layout{Extension: ".jsonl"}
	return flow.Serial(rejects, func(_ context.Context, in *flow.Batch[flow.Reject], out *flow.Batch[flow.Chunk]) error {
		for _, r := range in.Items {
			fields := map[string]any{"line": r.Line, "offset": r.Offset, "cause": r.Cause.Error(), "record": string(r.Record)}
			if r.File != nil {
				fields["file"] = r.File.Path
			}
			data, err := json.Marshal(fields)
			if err != nil {
				return err
			}
			if to.Shape != flow.Messages {
				data = append(data, '\n')
			}
			out.Items = append(out.Items, flow.Chunk{Layout: layout, Data: data, Records: 1, Origin: r.Origin})
		}
		return nil
	})
}
