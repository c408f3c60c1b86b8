package filesource_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/packtest"
)

func TestRotationOutOfTheInput(t *testing.T) {
	needLinux(t)
	inputs := map[string]func(in *inbox){
		"file": func(in *inbox) { in.input.Paths = []string{in.path("app.log")} },
		"glob": func(in *inbox) { in.input.Paths = []string{in.path("*.log")} },
		"link": func(in *inbox) {
			in.input.Paths = []string{in.TempDir()}
			in.must(os.Symlink(in.path("app.log"), in.input.Paths[0]+"/pod_container.log"))
		},
	}
	for input, arrange := range inputs {
		for _, options := range []string{"create", "copytruncate", "create,compress", "copytruncate,compress,delaycompress", "create,dateext,compress"} {
			for _, mode := range []string{"running", "down", "down twice"} {
				t.Run(input+"/"+strings.ReplaceAll(options, ",", "_")+"/"+mode, func(t *testing.T) {
					in := newInbox(t)
					arrange(in)
					rotate := in.logrotate(options)
					in.write("app.log", "rotated before the first start\n")
					in.must(os.Chtimes(in.path("app.log"), time.Time{}, time.Now().Add(-time.Hour)))
					rotate(0)
					in.must(os.Chtimes(in.rotated(), time.Time{}, time.Now().Add(-time.Hour)))
					in.expectEachLineOnce(rotate, mode)
				})
			}
		}
	}
}

// rotated returns the path of the only rotated log.
func (in *inbox) rotated() string {
	entries, err := os.ReadDir(in.dir)
	in.must(err)
	return in.path(entries[1].Name())
}

func TestUnreadRotationThatIsCompressed(t *testing.T) {
	in := newInbox(t)
	in.input.Paths = []string{in.TempDir()}
	in.must(os.Symlink(in.path("0.log"), in.input.Paths[0]+"/app.log"))
	rotate := func(name string) {
		in.rename("0.log", name)
		in.write("0.log", "")
	}
	in.write("0.log", "1\n")
	in.replay()
	rotate("0.log.20240101-000001")
	in.replay()
	rotate("0.log.20240101-000002")
	in.replay()
	in.append("0.log", "3\n")
	rotate("0.log.20240101-000003")
	for n := 1; n <= 3; n++ {
		name := fmt.Sprint("0.log.20240101-00000", n)
		in.drop(name+".gz", packtest.Gzip(fmt.Sprintln(n)))
		in.must(os.Remove(in.path(name)))
	}
	in.watch()
	in.expectFinally("1", "2", "3")
	in.expectRejects()
}

func TestLinkThatMovesOnToTheNextDatedFile(t *testing.T) {
	in := newInbox(t)
	link := in.TempDir() + "/current.log"
	in.input.Paths = []string{link}
	day := func(name, content string) {
		in.write(name, content)
		in.must(os.Symlink(in.path(name), link+".new"))
		in.must(os.Rename(link+".new", link))
	}
	day("app-20240101.log", "before the first start\n")
	day("app-20240102.log", "1\n")
	in.replay()
	in.append("app-20240102.log", "2\n")
	day("app-20240103.log", "3\n")
	day("app-20240104.log", "4\n")
	in.watch()
	in.expectFinally("1", "2", "3", "4")
}

func TestOtherFilesBesideANamedOneAreLeftAlone(t *testing.T) {
	in := newInbox(t)
	in.input.Paths, in.input.Exclude = []string{in.path("orders.csv")}, []string{"*.9"}
	in.write("orders.csv", "1\n")
	in.replay()
	in.write("orders.csv.bak", "1\n")
	in.write("orders.csv.old", "not input\n")
	in.write("orders.csv.9", "excluded\n")
	in.write("orders-20240102.csv", "2\n")
	in.write("orders.csv", "2\n")
	in.replay()
	in.write("orders.csv.bak", "2\n")
	in.replay()
	in.input.After = filesource.After{Delete: true}
	in.replay()
	in.expect("1", "2")
	if !in.exists("orders.csv.bak") {
		t.Error("a file outside the input was removed")
	}
}

func TestDatedFilesThatAGlobLeavesOutAreLeftAlone(t *testing.T) {
	in := newInbox(t)
	in.input.Paths = []string{in.path("orders-2024-01-*.csv"), in.path("stock.csv")}
	in.write("orders-2024-01-30.csv", "1\n")
	in.write("orders-2024-01-31.csv", "2\n")
	in.write("stock.csv", "3\n")
	in.replay()
	in.append("stock.csv", "4\n")
	in.replay()
	in.must(os.Remove(in.path("orders-2024-01-30.csv")))
	in.write("orders-2024-02-01.csv", "not input\n")
	in.write("stock-2024-02-01.csv", "not input\n")
	in.write("stock.csv", "5\n")
	in.replay()
	in.expectFinally("1", "2", "3", "4", "5")
}
