package job

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesink"
)

// fedBy returns an input that lies in a destination, or "". A destination that
// lies in an input does no harm, as the source skips it.
func (p *Plan) fedBy(d destination) string {
	if p.atomic() {
		return "" // nothing appears before all is read, and --overwrite has its own guard
	}
	for _, subject := range p.subjects {
		if d.kind == spec.Subject && p.mode == Run && covers(Shown(subject.URL), d.name) {
			return Shown(subject.URL)
		}
	}
	for _, path := range p.inputPaths() {
		if input := (destination{kind: spec.KindOf(path), name: path, parts: filesink.Options{Path: path}}); input.kind != spec.Stdout && d.holds(input) {
			return path
		}
	}
	return ""
}

// covers reports whether a NATS URL, which may have wildcards, takes in another.
func covers(pattern, url string) bool {
	server, wanted := path.Split(pattern)
	subject, sameServer := strings.CutPrefix(url, server)
	tokens, patterns := strings.Split(subject, "."), strings.Split(wanted, ".")
	if n := len(patterns); patterns[n-1] == ">" && len(tokens) > n {
		tokens = tokens[:n]
	}
	return sameServer && slices.EqualFunc(patterns, tokens, func(pattern, token string) bool {
		return pattern == token || pattern == "*" || pattern == ">"
	})
}

// inputPaths returns everything that the pipeline reads files from.
func (p *Plan) inputPaths() (paths []string) {
	for _, list := range p.files.Paths {
		for _, path := range append(spec.Items(list), list) {
			paths = append(paths, spec.Local(path))
		}
	}
	for _, s := range p.steps {
		if s.Lookup != "" {
			paths = append(paths, spec.Local(s.Lookup))
		}
	}
	return paths
}

// holds reports whether other is the same place, or lies inside it.
func (d destination) holds(other destination) bool {
	switch {
	case d.kind == spec.Subject || d.kind == spec.Stdout || other.kind == spec.Subject || other.kind == spec.Stdout:
		return d.name == other.name
	case d.kind == spec.S3 || other.kind == spec.S3:
		return strings.HasPrefix(other.name+"/", strings.TrimSuffix(d.name, "/")+"/")
	}
	below, err := filepath.Rel(canonical(d.parts.Path), canonical(other.parts.Path))
	return err == nil && filepath.IsLocal(below) && d.parts.Path != os.DevNull
}

// canonical returns an absolute path with no links in it, as far as it exists.
func canonical(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(canonical(parent), filepath.Base(path))
	}
	return path
}
