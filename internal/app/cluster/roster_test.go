package cluster

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/filesource"
)

// A desk is a roster with its store.
type desk struct {
	*roster
	t     *testing.T
	store checkpoint.Store
}

func newDesk(t *testing.T) *desk {
	store, err := checkpoint.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return &desk{newRoster(), t, store}
}

func (d *desk) show(path string, id, version uint64, size int64) {
	if d.wants(path, version) {
		d.see(filesource.Sighting{Files: []filesource.Sighted{{Handed: filesource.Handed{Path: path, Version: version, Size: size}, ID: id, Since: time.Now()}}})
	}
}

func (d *desk) hand() []*item {
	items, unsaved := d.deal(time.Second)
	if err := d.store.Save(d.t.Context(), unsaved); err != nil {
		d.t.Fatal(err)
	}
	return items
}

// drain finishes items until there are none, and returns the lanes of their files.
func (d *desk) drain() map[string]int {
	lanes := map[string]int{}
	for d.hand(); len(d.items) > 0; d.hand() {
		items, _ := d.outstanding()
		for _, it := range items {
			for _, f := range it.Files {
				lanes[f.Path] = it.Lane
			}
			d.finish(report{Lane: it.Lane, Number: it.Number})
		}
	}
	return lanes
}

func (d *desk) changeLeader() {
	d.roster = newRoster()
	if err := d.load(d.t.Context(), d.store); err != nil {
		d.t.Fatal(err)
	}
}

const large = 64 << 20

func TestLargeFilesSpreadAndSmallOnesGather(t *testing.T) {
	for name, c := range map[string]struct {
		pattern      string
		count, items int
		size         int64
	}{
		"numbered": {"/in/part-%05d.csv", 8, 8, large},
		"dated":    {"/in/orders-2024-05-1%d.csv.gz", 8, 8, large},
		"small":    {"/in/%d.csv", 1500, 2, 100},
		"too many": {"/in/%d.csv", 2 * maxItems, maxItems, 1 << 30},
	} {
		d := newDesk(t)
		for i := range c.count {
			d.show(fmt.Sprintf(c.pattern, i), uint64(i+1), 1, c.size)
		}
		if items := d.hand(); len(items) != c.items {
			t.Errorf("%s: %d items, want %d", name, len(items), c.items)
		}
		if lanes := d.drain(); len(lanes) != c.count || d.waiting != (Backlog{}) || d.weight != 0 {
			t.Errorf("%s: %d files were handed out, and %v wait", name, len(lanes), d.waiting)
		}
	}
}

func TestRelativesFollowALogThroughAChangeOfLeader(t *testing.T) {
	d := newDesk(t)
	d.show("/in/a.log", 1, 1, large)
	d.show("/in/app.log", 2, 1, large)
	lane := d.drain()["/in/app.log"]
	d.show("/in/app.log", 3, 2, large)
	d.drain()
	d.changeLeader()
	d.show("/in/renamed", 2, 1, large)
	for i, name := range []string{"app.log.1", "app.log.2.gz", "app.log-20240507", "app-2024-05-07.log"} {
		d.show("/in/"+name, uint64(10+i), 1, large)
	}
	lanes := d.drain()
	for path, got := range lanes {
		if got != lane || len(lanes) != 5 {
			t.Errorf("%s, of %d, is in lane %d, and its log in %d", path, len(lanes), got, lane)
		}
	}
}

func TestEveryVersionIsHandedOutInOneLaneWhateverHappens(t *testing.T) {
	random, d := rand.New(rand.NewPCG(1, 2)), newDesk(t)
	versions, committed, lanes := map[string]uint64{}, map[string]uint64{}, map[string]int{}
	list := func() {
		for path, version := range versions {
			d.show(path, 0, version, 6<<20)
		}
		d.see(filesource.Sighting{Listed: func(string) bool { return true }})
	}
	work := func(leave bool) {
		items, _ := d.outstanding()
		for _, it := range items[:min(len(items), 2)] {
			done := report{it.Lane, it.Number, map[string]time.Duration{}}
			for _, f := range it.Files {
				if lane := lanes[f.Path]; lane != 0 && lane != it.Lane {
					t.Fatalf("%s went from lane %d to %d", f.Path, lane, it.Lane)
				}
				if lanes[f.Path] = it.Lane; leave && random.IntN(3) == 0 {
					done.Again[f.Path] = 0
				} else if committed[f.Path] = f.Version; f.Version == 0 {
					delete(lanes, f.Path)
				}
			}
			d.finish(done)
		}
		d.takeDue(time.Now())
		d.hand()
	}
	for step := range uint64(600) {
		switch path := fmt.Sprint("/in/f", random.IntN(20)); random.IntN(8) {
		case 0, 1, 2:
			versions[path] = step + 1
		case 3:
			delete(versions, path)
		case 4, 5:
			list()
		case 6:
			work(true)
		default:
			d.changeLeader()
		}
	}
	for range 40 {
		list()
		work(false)
	}
	for path := range committed {
		if committed[path] != versions[path] {
			t.Errorf("%s is at version %d, and %d was committed", path, versions[path], committed[path])
		}
	}
	if d.changeLeader(); len(d.files) != len(versions) || len(d.items) > 0 {
		t.Errorf("the roster has %d files of %d, and %d items", len(d.files), len(versions), len(d.items))
	}
}
