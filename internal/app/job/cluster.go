package job

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
)

// forEver is how long a job of run --cluster waits for a server. Each such job has
// finite input, and would otherwise give up like a replay.
const forEver = time.Duration(math.MaxInt64)

// ClusterName returns the name of one of the buckets or streams of a spec's cluster.
func ClusterName(s *spec.Spec, kind string) string { return "streamer-" + kind + "-" + s.Name }

// CheckCluster finds the mistakes in how a spec names its cluster.
func CheckCluster(s *spec.Spec) error {
	switch {
	case !spec.IsNATS(s.Cluster) || strings.Contains(strings.ReplaceAll(strings.TrimSuffix(s.Cluster, "/"), "://", ""), "/"):
		return errors.New("--cluster must be nats://HOST:PORT, with nothing after it: --name names the pipeline")
	case s.State != "":
		return errors.New("a cluster keeps its state in JetStream: leave out --state")
	case !regexp.MustCompile(`^[\w-]{1,64}$`).MatchString(s.Name):
		return fmt.Errorf("the name %q of a cluster must be up to 64 ASCII letters, digits, - and _: choose another with --name", s.Name)
	}
	return nil
}

// checkCluster refuses the inputs that workers cannot share. planShuffles does so for steps.
func (p *Program) checkCluster() error {
	s := p.spec
	if s.Cluster == "" {
		if s.Redefine {
			return errors.New("--redefine is only for a --cluster")
		}
		return nil
	}
	if err := CheckCluster(s); err != nil {
		return err
	}
	switch paths, subjects := s.Input.Sources(); {
	case len(subjects) > 0 || slices.Contains(paths, "-"):
		return errors.New("a cluster shares files and objects: read NATS or standard input without --cluster")
	case s.Input.Start == "end":
		return errors.New("--start end cannot go with --cluster: skip old files with --since")
	case s.Input.After != "" && p.mode == Replay:
		return errors.New("--after cannot go with replay --cluster, which commits only at its end: leave it out, or use run")
	}
	return nil
}

// checkShared refuses a destination that the workers of a cluster cannot share.
func (p *Program) checkShared(at location, o spec.Output) error {
	switch {
	case p.spec.Cluster == "":
	case at.shape == flow.Single:
		return errors.New("workers cannot share standard output or one file: write to a folder or a prefix, with a / at the end, or to NATS")
	case o.Overwrite:
		return errors.New("--overwrite cannot go with --cluster: name a new output, or empty this one")
	}
	return nil
}

// Definition returns the options that all workers of a cluster must agree on. The
// first is the mode. It is saved in the cluster's state, so its form must not change.
func (p *Program) Definition() []string {
	lines := []string{p.mode.String()}
	for _, path := range p.files.Paths {
		lines = append(lines, "input "+absolute(path))
	}
	lines = append(lines, spec.AsFlags(&p.spec.Input, "paths", "schema", "poll", "stall", "events")...)
	// Workers must agree on what the schema says, wherever each has the file.
	for _, field := range p.spec.Input.Fields {
		lines = append(lines, fmt.Sprintf("--schema %q %s", append([]string{field.Name}, field.Aliases...), field.Type))
	}
	for _, s := range p.spec.Steps {
		if s.Lookup != "" {
			s.Lookup = absolute(s.Lookup)
		}
		if s.Join != "" {
			s.Join = absolute(s.Join)
		}
		lines = append(lines, s.String())
	}
	for i, output := range p.outputs {
		lines = append(append(lines, "--output "+output.identity), spec.AsFlags(&p.spec.Outputs[i], "to")...)
	}
	if p.rejects != nil {
		lines = append(lines, "--rejects "+p.rejects.identity)
	}
	return append(lines, p.shuffleLines()...)
}

func absolute(path string) string {
	if whole, err := filepath.Abs(spec.Local(path)); err == nil && spec.Scheme(path) == "file" {
		return whole
	}
	return path
}
