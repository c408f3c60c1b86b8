package delta_test

import (
	"context"
	"log"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
)

// Files of changes from a database become a table with the current row of each customer.
func ExampleTo() {
	type Change struct {
		ID   int64  `json:"id" parquet:"id"`
		LSN  int64  `json:"lsn" parquet:"lsn"`
		Op   string `json:"op" parquet:"op"`
		Name string `json:"name" parquet:"name"`
	}
	p := flow.New(flow.Options{})
	delta.To(fs.Read(p, codec.JSON[Change](), "changes/"), delta.Output[Change]{
		Path: "lake/customers", Key: []string{"id"}, OrderBy: "lsn",
		DeleteWhen: func(c Change) bool { return c.Op == "d" },
	})
	if err := p.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
