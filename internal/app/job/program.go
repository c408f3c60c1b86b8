// Package job turns a spec into a pipeline. Compile finds the mistakes in a spec
// without changing anything, and returns a Program. That can build any number of
// Jobs, each of which runs once and reports what it has done as a Snapshot.
package job

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// maxWorkers limits --workers, since each worker has buffers of its own.
const maxWorkers = 1024

// A Mode is a way to run a spec.
type Mode uint8

const (
	// Replay reads what is there, and ends.
	Replay Mode = iota
	// Run goes on watching.
	Run
)

// String returns the command that has the mode.
func (m Mode) String() string { return [...]string{Replay: "replay", Run: "run"}[m] }

// A Refusal is a mistake in the flags or the YAML file. The command exits with code 2.
type Refusal struct{ error }

// Refuse marks an error as a Refusal.
func Refuse(err error) error { return Refusal{err} }

// Unwrap returns the error that was marked.
func (r Refusal) Unwrap() error { return r.error }

// A Program is a spec that has been checked and compiled.
type Program struct {
	// State is a directory or a NATS URL, or "" if no progress is kept.
	State string

	spec   *spec.Spec
	mode   Mode
	log    *zap.Logger
	locale record.Locale

	// inputs are the programs of the named inputs, and branch is set in each of those.
	inputs []*Program
	branch

	drivers  []driver // one for each of connectors
	stores   []filestore.Store
	formats  format.Options
	files    filesource.Input
	subjects []nats.Input
	steps    []step
	results  results // what comes out of the steps
	outputs  []output
	rejects  *destination
	cluster  clusterPlan

	totals      *totals
	observed    bool
	literalMask *strings.Replacer
}

// Compile checks a spec. Its error is a Refusal.
func Compile(s *spec.Spec, mode Mode, log *zap.Logger) (*Program, error) {
	p := &Program{spec: s, mode: mode, log: log}
	if s.State != "" || s.Cluster != "" || mode == Run {
		p.State = StateOf(s)
	}
	err := inOrder(
		p.checkCluster, p.checkOperation, p.compileLocale, p.openDrivers, p.declareInputs,
		p.compileSteps, p.planResults, p.planJoins, p.compileInputs, p.planInput, p.compileNamedInputs,
		p.compileOutputs, p.compileRejects, p.checkOverlaps, p.planShuffles,
	)
	if err != nil {
		return nil, Refuse(err)
	}
	p.literalMask, p.totals = p.newLiteralMask(), p.newTotals()
	return p, nil
}

// atomic reports whether a job commits only once, at its end, as it keeps no state.
func (p *Program) atomic() bool { return p.State == "" }

// writesOnce reports whether each result is written only once, when the input has ended.
func (p *Program) writesOnce() bool { return p.atomic() || p.spec.Cluster != "" && p.mode == Replay }

func (p *Program) checkOperation() error {
	if p.spec.Workers > maxWorkers {
		return fmt.Errorf("--workers must be at most %d", maxWorkers)
	}
	if kind := spec.KindOf(p.State); kind == spec.Remote || kind == spec.Stdout || p.spec.State != "" && p.atomic() {
		return errors.New("--state must be a local directory, or nats://HOST:PORT/BUCKET")
	}
	for _, option := range [][2]string{{"http", p.spec.HTTP}, {"serve-nats", p.spec.ServeNATS}} {
		_, port, _ := net.SplitHostPort(spec.Address(option[1]))
		if _, err := strconv.ParseUint(port, 10, 16); err != nil && option[1] != "" {
			return fmt.Errorf("--%s %q is neither PORT nor HOST:PORT", option[0], Shown(option[1]))
		}
	}
	return nil
}

func (p *Program) compileLocale() (err error) {
	in := &p.spec.Input
	p.locale.Spelling, err = record.ParseSpelling(in.DecimalMark, in.DateOrder)
	if err := cmp.Or(err, p.compileCurrencies()); err != nil || in.Timezone == "" {
		return err
	}
	// Results must not depend on the machine, so its local zone is refused.
	p.locale.Zone, err = time.LoadLocation(in.Timezone)
	if err != nil || in.Timezone == "Local" {
		return fmt.Errorf("--timezone %q is unknown: use an IANA name such as Europe/Berlin", in.Timezone)
	}
	return nil
}

// Inputs returns the inputs as the user named them, without credentials.
func (p *Program) Inputs() (inputs []string) {
	for _, reader := range p.readers() {
		inputs = append(inputs, reader.files.Paths...)
		for _, subject := range reader.subjects {
			inputs = append(inputs, Shown(subject.URL))
		}
	}
	return inputs
}
