package job

import (
	"fmt"
	"path/filepath"

	"github.com/streamer/streamer/internal/app/spec"
)

// checkOverlaps refuses destinations that lie in each other, in the state, or
// around an input. It has the file source skip those that lie in an input.
func (p *Program) checkOverlaps() error {
	all := p.destinations()
	for i, d := range all {
		for _, other := range all[:i] {
			if d.overlaps(other.location) {
				return fmt.Errorf("%s and %s are one place, or one is inside the other: keep outputs and rejects apart", other.name, d.name)
			}
		}
		if !p.atomic() && d.key == filepath.ToSlash(canonical(p.State)) {
			return fmt.Errorf("%s is the state's directory too, so its readers would take the state for records: name another with --state", d.name)
		}
		if input := p.inputWithin(d.location); input != "" {
			return fmt.Errorf("the input %s would read what is written to %s: keep them apart", input, d.name)
		}
		if d.hasFiles() {
			p.ignore(d.identity)
		}
	}
	if !p.atomic() || p.spec.ServeNATS != "" {
		p.ignore(p.stateDir())
	}
	return nil
}

// SharedOutput returns the names of two outputs or rejects, one of each program, that cannot both
// be written. They are empty if there are none. Any number of pipelines may share a table or a subject.
func (p *Program) SharedOutput(other *Program) (own, others string) {
	for _, a := range p.destinations() {
		for _, b := range other.destinations() {
			sameTable := a.isTable && b.isTable && a.key == b.key
			if a.hasFiles() && b.hasFiles() && a.overlaps(b.location) && !sameTable {
				return a.name, b.name
			}
		}
	}
	return "", ""
}

// ignore keeps every file source out of a path.
func (p *Program) ignore(path string) {
	for _, part := range p.withInputs() {
		part.files.Ignore = append(part.files.Ignore, path)
	}
}

// inputWithin returns an input that would read what is written to a location, or "".
func (p *Program) inputWithin(output location) string {
	if p.atomic() {
		return "" // nothing appears before all is read, and --overwrite has its own guard
	}
	_, subjects := p.allSources()
	for _, url := range subjects {
		if p.mode == Run && covers(Shown(url), output.key) {
			return Shown(url)
		}
	}
	for _, path := range p.inputPaths() {
		if input, err := p.locate("read", path); err == nil && input.hasFiles() && output.holds(input) {
			return path
		}
	}
	return ""
}

// allSources returns the paths and the NATS URLs of all inputs, and of the other sides of joins.
func (p *Program) allSources() (paths, subjects []string) {
	add := func(morePaths, moreSubjects []string) {
		paths, subjects = append(paths, morePaths...), append(subjects, moreSubjects...)
	}
	for _, part := range p.withInputs() {
		add(part.spec.Input.Sources())
	}
	for _, s := range p.steps {
		add(p.joinedSources(s.Step))
	}
	return paths, subjects
}

// inputPaths returns everything that the pipeline reads files from. A comma list
// is there both whole and item by item, since a file's name may have a comma.
func (p *Program) inputPaths() (paths []string) {
	lists, _ := p.allSources()
	for _, list := range lists {
		for _, path := range append(spec.Items(list), list) {
			paths = append(paths, spec.Local(path))
		}
	}
	for _, s := range p.allSteps() {
		if s.Lookup != "" {
			paths = append(paths, spec.Local(s.Lookup))
		}
	}
	return paths
}
