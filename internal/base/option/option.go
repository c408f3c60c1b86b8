// Package option makes a message name options as its reader knows them. Messages are
// written with the command's flags. In any other program, those become the Go options.
package option

import (
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
	"sync"
)

// Text returns a message with the names of the running program's options. It must be
// given no text of the user's, which may look like a flag.
func Text(message string) string {
	if inCommand() {
		return message
	}
	return flag().ReplaceAllStringFunc(message, goName)
}

// Error is errors.New for a message that names options.
func Error(message string) error { return textError{errors.New(message)} }

// textError puts the translation off, so that declaring an error costs nothing at start-up.
type textError struct{ error }

func (e textError) Error() string { return Text(e.error.Error()) }

// Errorf is fmt.Errorf for a format that names options.
func Errorf(format string, args ...any) error {
	if inCommand() {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf(Text(format), args...)
}

var inCommand = sync.OnceValue(func() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && strings.HasSuffix(build.Path, "/cmd/streamer")
})

// flag matches a flag and the word after it, which may be its value.
var flag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`--[a-z][a-z0-9-]*[a-z0-9](?: [a-z0-9][a-z0-9-]*| [.,])?`)
})

func goName(match string) string {
	if name, ok := goNames[match]; ok {
		return name
	}
	flag, _, _ := strings.Cut(match, " ")
	if name, ok := goNames[flag]; ok {
		return name + match[len(flag):]
	}
	return match
}
