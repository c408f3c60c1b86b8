package codec

import (
	"path/filepath"
	"reflect"
	"testing"
	"time"

	pq "github.com/parquet-go/parquet-go"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

func TestNestedColumnsOfOtherWritersAreRead(t *testing.T) {
	type storedVisit struct {
		Day   int32            `parquet:"day,date"`
		Label int32            `parquet:"label,date"`
		Clock int64            `parquet:"clock,timestamp(nanosecond:local)"`
		Photo []byte           `parquet:"photo"`
		Rooms map[int32]string `parquet:"rooms"`
	}
	type stored struct {
		Visits []storedVisit `parquet:"visits,list"`
	}
	type visit struct {
		Day, Clock time.Time
		Label      string
		Photo      []byte
		Rooms      map[int]string
	}
	type guest struct{ Visits []*visit }
	clock, photo := time.Date(2024, 5, 1, 10, 0, 0, 7, time.UTC), []byte("\xff\"\n\x00")
	path := filepath.Join(t.TempDir(), "in.parquet")
	expect.NoError(t, pq.WriteFile(path, []stored{{[]storedVisit{{19844, 19845, clock.UnixNano(), photo, map[int32]string{7: "a"}}}}, {}}))

	got, err := operators.Collect(t.Context(), fs.Read(flow.New(flow.Options{}), Parquet[guest](), path))
	want := []guest{{[]*visit{{time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC), clock, "2024-05-02", photo, map[int]string{7: "a"}}}}, {[]*visit{}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
