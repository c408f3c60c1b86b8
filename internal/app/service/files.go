package service

import (
	"fmt"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/spec"
)

// A File is the result of loading one pipeline. Its Path is "" if flags alone describe it.
type File struct {
	Path string
	// Spec is nil if the file could not be loaded.
	Spec *spec.Spec
	Err  error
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

// Conflicts returns for each file why its pipeline could not run in one process with those
// before it, or nil. It gives the pipelines the options of that process, and changes nothing else.
func Conflicts(files []File, process *spec.Spec) []error {
	log := zap.NewNop()
	s := &Service{Mode: job.Run, Several: true, Process: process, Logger: func(*spec.Spec) *zap.Logger { return log }}
	versions := s.compile(files)
	s.claim(versions)
	conflicts := make([]error, len(files))
	for i, v := range versions {
		// When they run, the claim that an output holds on its folder decides which pipeline may have it.
		for _, earlier := range versions[:i] {
			if v.Err != nil || earlier.Err != nil {
				continue
			}
			if own, other := v.Program.SharedOutput(earlier.Program); own != "" {
				v.Err = job.Refuse(fmt.Errorf("%s overlaps %s, which the pipeline in %s writes to: give each pipeline its own", own, other, earlier.Path))
			}
		}
		conflicts[i] = v.Err
	}
	return conflicts
}

// claims holds the files of the pipelines that are to share a process.
type claims []File

// add refuses a pipeline that cannot run beside the earlier ones.
func (c *claims) add(f File) error {
	for _, other := range *c {
		switch {
		case strings.EqualFold(other.Spec.Name, f.Spec.Name):
			return job.Refuse(fmt.Errorf("the pipeline in %s is named %q too: give each its own name", other.Path, f.Spec.Name))
		case statePlace(other.Spec) == statePlace(f.Spec):
			return job.Refuse(fmt.Errorf("the pipeline in %s has the same state: give each its own", other.Path))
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
