package main

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/streamer/streamer/"

// A diagram has boxes, each with the names of some packages, and arrows between them.
type diagram struct {
	boxes  map[string]string // by a package's name
	arrows map[string][]string
}

func readDiagram(t *testing.T) diagram {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	d := diagram{map[string]string{}, map[string][]string{}}
	labels := map[string]string{}
	for _, chain := range regexp.MustCompile(`(?m)^ +(.* --> .*)$`).FindAllStringSubmatch(string(page), -1) {
		from := ""
		for node := range strings.SplitSeq(chain[1], " --> ") {
			box, label, _ := strings.Cut(strings.TrimSuffix(node, "]"), "[")
			if labels[box] = cmp.Or(label, labels[box], box); from != "" {
				d.arrows[from] = append(d.arrows[from], box)
			}
			from = box
		}
	}
	for box, label := range labels {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(label, -1) {
			d.boxes[name] = box
		}
	}
	return d
}

// boxOf puts a package in the box of its top directory, not counting internal.
func (d diagram) boxOf(path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/"), "/")
	return d.boxes[name]
}

func (d diagram) leads(from, to string) bool {
	return from == to || slices.ContainsFunc(d.arrows[from], func(next string) bool { return d.leads(next, to) })
}

func TestImportsAreThoseOfTheArchitecturePage(t *testing.T) {
	d := readDiagram(t)
	listing, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	used := map[[2]string]bool{}
	for line := range strings.Lines(string(listing)) {
		ours := slices.DeleteFunc(strings.Fields(line), func(path string) bool { return !strings.HasPrefix(path, module) })
		for i := 1; i < len(ours); i++ {
			from, to := d.boxOf(ours[0]), d.boxOf(ours[i])
			if used[[2]string{from, to}] = true; to == "" || !d.leads(from, to) {
				t.Errorf("%s imports %s, but no arrows lead there", ours[0], ours[i])
			}
		}
	}
	for from, targets := range d.arrows {
		for _, to := range targets {
			if !used[[2]string{from, to}] {
				t.Errorf("no import matches the arrow from %s to %s", from, to)
			}
		}
	}
}
