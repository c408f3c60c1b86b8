package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/nats/embedded"
	"github.com/streamer/streamer/internal/spec"
)

// stateDir returns the directory for what is kept on this machine.
func (p *Plan) stateDir() string {
	if p.atomic() || spec.KindOf(p.State) == spec.Subject {
		return defaultState(p.spec)
	}
	return p.State
}

// Resources are what a plan's jobs need for as long as they run.
type Resources struct {
	// Store is nil if the plan has no state.
	Store  checkpoint.Store
	server *embedded.Server
}

// Open takes the plan's state, and starts its NATS server if it has one.
func (p *Plan) Open(ctx context.Context) (_ *Resources, err error) {
	r := new(Resources)
	defer func() {
		if err != nil {
			_ = r.Close()
		}
	}()
	s, inNATS := p.spec, spec.KindOf(p.State) == spec.Subject
	// The lock comes first, so that a second process is refused for the right reason.
	if !p.atomic() && !inNATS {
		if r.Store, err = checkpoint.Open(p.State); errors.Is(err, checkpoint.ErrLocked) {
			return nil, fmt.Errorf("%w: stop that process, or give this pipeline its own --name or --state", err)
		} else if err != nil {
			return nil, err
		}
	}
	if s.ServeNATS != "" {
		r.server, err = embedded.Start(embedded.Options{
			Address: spec.Address(s.ServeNATS), Dir: filepath.Join(p.stateDir(), "nats"), MaxBytes: int64(s.ServeNATSMaxSize),
			Token: s.NATS.Token, User: s.NATS.User, Password: s.NATS.Password, Log: p.log,
		})
		if err != nil {
			return nil, err
		}
		p.log.Info("serving NATS", zap.String("url", r.server.URL()))
	}
	if inNATS {
		store, err := nats.OpenStore(ctx, p.State, nats.StoreOptions{Connection: Connection(s), Wait: p.mode == Run, Replicas: s.NATS.Replicas, Log: p.log})
		if err != nil {
			return nil, err
		}
		r.Store = store
	}
	return r, nil
}

// Close lets go of the state, and stops the server.
func (r *Resources) Close() (err error) {
	if r.Store != nil {
		err = r.Store.Close()
	}
	if r.server != nil {
		r.server.Close()
	}
	return err
}

// stepsTable holds a definition for each stateful step, by its id.
const stepsTable = "steps"

// A definition says which step a table's state belongs to.
type definition struct{ Flags, Table string }

var spacing = regexp.MustCompile(`("(?:[^"\\]|\\.)*"|'\\''.*?'\\'')|[\s']+`)

// same reports whether two definitions differ at most in spaces outside of text.
func (d definition) same(other definition) bool {
	return spacing.ReplaceAllString(d.Flags, "$1") == spacing.ReplaceAllString(other.Flags, "$1")
}

// bindSteps refuses state that a step with another definition has made, unless
// that step is to be reset. It then notes the present definitions.
func (j *Job) bindSteps(ctx context.Context) error {
	store, log := j.Pipeline.Store(), j.plan.log
	present, saved := map[string]definition{}, map[string]definition{}
	for i, s := range j.plan.steps {
		if s.stateful() {
			s.Idle = spec.Duration{} // it has no bearing on what is kept
			present[j.stages[i].ID()] = definition{s.String(), j.stages[i].Table()}
		}
	}
	err := store.Scan(ctx, stepsTable, func(id string, value []byte) error {
		var d definition
		err := json.Unmarshal(value, &d)
		saved[id] = d
		return err
	})
	if err != nil {
		return err
	}
	delta, resets := checkpoint.Delta{}, j.plan.spec.ResetSteps
	for _, id := range slices.Sorted(maps.Keys(saved)) {
		was, now := saved[id], present[id]
		if was.same(now) {
			delete(present, id)
			continue
		}
		used, err := hasKeys(ctx, store, was.Table)
		switch {
		case err != nil:
			return err
		case slices.Contains(j.plan.spec.ResetSteps, id):
			resets = slices.DeleteFunc(slices.Clone(resets), func(reset string) bool { return reset == id })
			log.Info("reset a step's state", zap.String("step", id))
		case used:
			return Refuse(changedStep(id, was, now))
		}
		delta.Clear(was.Table)
		delta.Delete(stepsTable, id)
	}
	// Only a change resets a step, so a flag left in a service's command line does no harm.
	for _, id := range resets {
		log.Warn("--reset-step does nothing, as no step with this id has changed", zap.String("step", id))
	}
	for id, d := range present {
		value, _ := json.Marshal(d) // strings cannot fail
		delta.Put(stepsTable, id, value)
	}
	if len(delta) == 0 {
		return nil
	}
	return store.Save(ctx, delta)
}

func changedStep(id string, was, now definition) error {
	if now.Flags == "" {
		now.Flags = "(removed)"
	}
	return fmt.Errorf("step %s has changed since its state was saved\n  was: %s\n  now: %s\n"+
		"change it back, or add --reset-step %[1]s to forget that step's state alone; what has been read is not read again",
		id, was.Flags, now.Flags)
}

func hasKeys(ctx context.Context, store checkpoint.Store, table string) (bool, error) {
	found := errors.New("found")
	err := store.Scan(ctx, table, func(string, []byte) error { return found })
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}
