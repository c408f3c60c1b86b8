package codec_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

func TestNestedStructsOfScalars(t *testing.T) {
	type user struct {
		ID   int8 `json:"id"`
		Name string
	}
	type event struct {
		User user  `json:"user"`
		Boss *user `json:"boss"`
	}
	path := filepath.Join(t.TempDir(), "events.jsonl")
	expect.NoError(t, os.WriteFile(path, []byte(`{"user":{"id":1,"name":"a\n","more":[1]},"boss":{"id":2}}
{"user":{"id":null},"boss":null}
{"user":[1]}
{"user":{"id":300}}
{}
`), 0o600))
	p := flow.New(flow.Options{})
	var rejects []flow.Reject
	operators.ToSlice(p.Rejects(), &rejects)
	events, err := operators.Collect(t.Context(), fs.Read(p, codec.JSON[event](), path))
	expect.NoError(t, err)
	if len(events) != 3 || events[0].User != (user{1, "a\n"}) || *events[0].Boss != (user{ID: 2}) || !slices.Equal(events[1:], []event{{}, {}}) {
		t.Errorf("got %v", events)
	}
	if len(rejects) != 2 || rejects[0].Line != 3 || rejects[1].Line != 4 {
		t.Errorf("rejected %v", rejects)
	}
}
