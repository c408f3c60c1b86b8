package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

const module = "github.com/streamer/streamer/"

// The architecture page names these two rules beside its diagram, in place of many arrows.
const commandBox = "command"

var foundation = []string{"flow", "checkpoint", "base"} // from top to bottom

// A diagram has boxes of packages, and arrows between the boxes.
type diagram struct {
	boxes  map[string]string // by the path of a package, which stands for those below it too
	arrows map[[2]string]bool
}

func readDiagram(t *testing.T) diagram {
	page, err := os.ReadFile("../../docs/architecture.md")
	expect.NoError(t, err)
	d := diagram{map[string]string{}, map[[2]string]bool{}}
	for _, box := range regexp.MustCompile(`(\w+)\[([\w/, ]+)\]`).FindAllStringSubmatch(string(page), -1) {
		for path := range strings.SplitSeq(box[2], ", ") {
			d.boxes[path] = box[1]
		}
	}
	for _, line := range regexp.MustCompile(`(?m)^ +(.* --> .*)$`).FindAllStringSubmatch(string(page), -1) {
		chain := strings.Split(regexp.MustCompile(`\[.*?\]`).ReplaceAllString(line[1], ""), " --> ")
		for i := 1; i < len(chain); i++ {
			d.arrows[[2]string{chain[i-1], chain[i]}] = true
		}
	}
	return d
}

// boxOf returns the box of a package, or "" if the diagram lacks it.
func (d diagram) boxOf(path string) string {
	path = strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/")
	for d.boxes[path] == "" && strings.Contains(path, "/") {
		path = path[:strings.LastIndexByte(path, '/')]
	}
	return d.boxes[path]
}

func (d diagram) allows(from, to string) bool {
	return to != "" && (from == to || from == commandBox || d.arrows[[2]string{from, to}] ||
		slices.Index(foundation, to) > slices.Index(foundation, from))
}

// productImports returns the imports of every package but those that serve tests, benchmarks and examples.
func productImports(t *testing.T) map[string][]string {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	expect.NoError(t, err)
	notProduct := regexp.MustCompile(`/(bench|e2e|examples|soak|testutil)(/|$)|test$`)
	imports := map[string][]string{}
	for line := range strings.Lines(string(listing)) {
		if paths := strings.Fields(line); !notProduct.MatchString(paths[0]) {
			imports[paths[0]] = paths[1:]
		}
	}
	return imports
}

func TestImportsAreThoseOfTheArchitecturePage(t *testing.T) {
	d, used := readDiagram(t), map[[2]string]bool{}
	for importer, imports := range productImports(t) {
		from := d.boxOf(importer)
		if from == "" {
			t.Errorf("%s is in no box", importer)
		}
		for _, path := range imports {
			if path == "unsafe" && importer != module+"internal/base/unchecked" {
				t.Errorf("%s imports unsafe", importer)
			}
			if !strings.HasPrefix(path, module) {
				continue
			}
			to := d.boxOf(path)
			used[[2]string{from, to}] = true
			if !d.allows(from, to) {
				t.Errorf("%s imports %s, but no arrow leads from %q to %q", importer, path, from, to)
			}
		}
	}
	for arrow := range d.arrows {
		if !used[arrow] {
			t.Errorf("no import matches the arrow from %s to %s", arrow[0], arrow[1])
		}
	}
}
