package spec

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/filesink"
)

// A Kind is what the form of a path or URL says about it. It decides which options
// fit an output; package job knows the connector behind each scheme.
type Kind string

// The kinds, as messages name them.
const (
	Directory Kind = "directory"
	File      Kind = "file"
	Stdout    Kind = "standard output"
	Subject   Kind = "NATS"
	// Remote is that of a URL with any other scheme, such as s3.
	Remote Kind = "remote store"
)

// NATSSchemes are the schemes of NATS URLs.
var NATSSchemes = []string{"nats", "tls"}

var (
	scheme  = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+]+)://`)
	natsURL = regexp.MustCompile(`(?:^|,)((?:nats|tls)://[^/]*/?[^,]*)`)
)

// Scheme returns the scheme of a URL, or "file" for a path.
func Scheme(url string) string {
	if match := scheme.FindStringSubmatch(url); match != nil {
		return match[1]
	}
	return "file"
}

// IsNATS reports whether a path or URL is that of a NATS server, subject or bucket.
func IsNATS(url string) bool { return slices.Contains(NATSSchemes, Scheme(url)) }

// KindOf returns the kind of a path or URL.
func KindOf(url string) Kind {
	path := Local(url)
	switch {
	case IsNATS(url):
		return Subject
	case Scheme(url) != "file":
		return Remote
	case path == "-" || path == "/dev/stdout":
		return Stdout
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() || err != nil && !filesink.NamesFile(path) {
		return Directory
	}
	return File
}

// Local returns a local path without its file:// scheme.
func Local(path string) string { return strings.TrimPrefix(path, "file://") }

// Sources returns the input's paths of files and its NATS URLs, apart.
func (in *Input) Sources() (files, subjects []string) {
	for _, list := range in.Paths {
		// A NATS URL may have commas of its own, between its servers.
		for _, match := range natsURL.FindAllStringSubmatch(list, -1) {
			subjects = append(subjects, match[1])
		}
		if natsURL.MatchString(list) {
			list = strings.TrimPrefix(natsURL.ReplaceAllString(list, ""), ",")
			if list == "" {
				continue
			}
		}
		files = append(files, list)
	}
	return files, subjects
}

// relativeTo turns a path that is relative to dir into one that is relative to the working
// directory. It also expands ~/, which a shell leaves alone in quotes or after an equals sign.
func relativeTo(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	if dir == "." || path == "" || path == "-" || filepath.IsAbs(path) || scheme.MatchString(path) {
		return path
	}
	joined := filepath.Join(dir, path)
	if strings.HasSuffix(path, "/") {
		joined += "/"
	}
	return joined
}

var (
	listItem  = regexp.MustCompile(`(?:nats|tls)://[^/]*/?[^,]*|(?:\{[^}]*\}|\[[^\]]*\]|[^,])+`)
	globChars = regexp.MustCompile(`[*?\[{]`)
)

// Items splits a comma list of paths and globs.
func Items(list string) []string { return listItem.FindAllString(list, -1) }

// inputRelativeTo is relativeTo for what may be a comma list of globs.
func inputRelativeTo(dir, list string) string {
	if _, err := os.Stat(relativeTo(dir, list)); err == nil {
		return relativeTo(dir, list)
	}
	return listItem.ReplaceAllStringFunc(list, func(path string) string {
		return relativeTo(quoteGlob(dir), path)
	})
}

// quoteGlob returns a glob that matches only the path.
func quoteGlob(path string) string { return globChars.ReplaceAllString(path, "[$0]") }

// AbsoluteGlob puts the working directory before a path or glob that starts in a folder here.
// Any other is left to match the end of a path.
func AbsoluteGlob(glob string) string {
	dir, err := os.Getwd()
	if err != nil || !strings.Contains(glob, "/") || !isFolder(filepath.Dir(glob)) {
		return glob
	}
	if _, err := os.Stat(glob); err != nil {
		dir = quoteGlob(dir)
	}
	return filepath.Clean(relativeTo(dir, glob))
}

// afterRelativeTo is relativeTo for the value of --after.
func afterRelativeTo(dir, action string) string {
	if dest, ok := strings.CutPrefix(action, "move:"); ok {
		return "move:" + relativeTo(dir, dest)
	}
	return action
}

// Address returns the HOST:PORT to listen on. Without a host it is loopback.
func Address(text string) string {
	if port := strings.TrimPrefix(text, ":"); strings.Trim(port, "0123456789") == "" {
		return "127.0.0.1:" + port
	}
	return text
}
