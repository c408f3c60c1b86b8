package discover

import (
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
)

func TestArrival(t *testing.T) {
	at := time.Unix(1_700_000_000, 0)
	object, reused, unique := filestore.Info{Tag: "t", Modified: at}, filestore.Info{ID: 1, Modified: at}, filestore.Info{ID: 1, Unique: true}
	for name, c := range map[string]struct {
		before, after filestore.Info
		same          bool
	}{
		"object, listed more exactly": {object, filestore.Info{Tag: "t", Modified: at.Add(time.Millisecond)}, true},
		"object, uploaded again":      {object, filestore.Info{Tag: "t", Modified: at.Add(time.Second)}, false},
		"object, other bytes":         {object, filestore.Info{Tag: "u", Modified: at}, false},
		"file, renamed and put back":  {reused, filestore.Info{ID: 1, Modified: at, Changed: 1}, true},
		"file, perhaps a reused ID":   {reused, filestore.Info{ID: 1, Modified: at.Add(time.Millisecond)}, false},
		"file, appended to":           {unique, filestore.Info{ID: 1, Unique: true, Size: 9, Modified: at}, true},
	} {
		before, after := File{Info: c.before}, File{Info: c.after}
		if same := before.Delivery() == after.Delivery(); same != c.same {
			t.Errorf("%s: same is %v", name, same)
		}
	}
}
