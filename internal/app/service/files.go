package service

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
)

// A File is what loading one pipeline has given. Its Path is "" if flags alone describe it.
type File struct {
	Path string
	// Spec is nil if the file could not be loaded.
	Spec    *spec.Spec
	Mistake error
}

// Load reads all the pipelines that a command line names.
func Load(flags *spec.Flags, inputs []string) (files []File, err error) {
	paths, err := flags.Files()
	if err != nil {
		return nil, job.Refuse(err)
	}
	for _, path := range paths {
		s, err := flags.SpecOf(path, inputs)
		if err != nil {
			s, err = nil, job.Refuse(err)
		}
		files = append(files, File{path, s, err})
	}
	return files, nil
}

// Specs returns those of the files that could be loaded.
func Specs(files []File) (specs []*spec.Spec) {
	for _, f := range files {
		if f.Spec != nil {
			specs = append(specs, f.Spec)
		}
	}
	return specs
}

// InFile puts a file's path before an error, unless it is there.
func InFile(path string, err error) error {
	if err == nil || strings.HasPrefix(err.Error(), path) {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}

// Claims holds the files of the pipelines that are to share a process.
type Claims []File

// Add refuses a pipeline that cannot run beside the earlier ones.
func (c *Claims) Add(f File) error {
	for _, other := range *c {
		switch {
		case strings.EqualFold(other.Spec.Name, f.Spec.Name):
			return job.Refuse(fmt.Errorf("the pipeline in %s is named %q too: give each its own name", other.Path, f.Spec.Name))
		case statePlace(other.Spec) == statePlace(f.Spec):
			return job.Refuse(errors.New("the pipeline in " + other.Path + " has the same state: give each its own"))
		}
	}
	*c = append(*c, f)
	return nil
}

func statePlace(s *spec.Spec) string {
	place := job.StateOf(s)
	if absolute, err := filepath.Abs(place); err == nil && !spec.IsNATS(place) {
		return absolute
	}
	return place
}
