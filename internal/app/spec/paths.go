package spec

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/streamer/streamer/internal/filesink"
)

// A Kind is a sort of place that records go to or come from.
type Kind string

// The kinds, as messages name them.
const (
	Directory Kind = "directory"
	File      Kind = "file"
	Stdout    Kind = "standard output"
	S3        Kind = "S3"
	Subject   Kind = "NATS"
	// Unknown is that of a URL with any other scheme.
	Unknown Kind = "unknown"
)

var (
	scheme  = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+]+)://`)
	natsURL = regexp.MustCompile(`(?:^|,)((?:nats|tls)://[^/]*/?[^,]*)`)
)

// KindOf returns the kind of a path or URL.
func KindOf(path string) Kind {
	if match := scheme.FindStringSubmatch(path); match != nil {
		switch match[1] {
		case "s3", "s3a", "s3n":
			return S3
		case "nats", "tls":
			return Subject
		case "file":
			return KindOf(Local(path))
		}
		return Unknown
	}
	if path == "-" || path == "/dev/stdout" {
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
			if list = strings.TrimPrefix(natsURL.ReplaceAllString(list, ""), ","); list == "" {
				continue
			}
		}
		files = append(files, list)
	}
	return files, subjects
}

// within returns a path that a file in dir has given, as seen from the working directory.
// It expands ~/, which no shell does in a file, in quotes or after an equals sign.
func within(dir, path string) string {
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

// inputWithin is within for what may be a comma list of globs.
func inputWithin(dir, list string) string {
	if _, err := os.Stat(within(dir, list)); err == nil {
		return within(dir, list)
	}
	return listItem.ReplaceAllStringFunc(list, func(path string) string {
		return within(globChars.ReplaceAllString(dir, "[$0]"), path)
	})
}

// afterWithin is within for the value of --after.
func afterWithin(dir, action string) string {
	if dest, ok := strings.CutPrefix(action, "move:"); ok {
		return "move:" + within(dir, dest)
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
