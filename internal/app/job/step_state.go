package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/spec"
)

// stepsTable holds a definition for each stateful step, by its id.
const stepsTable = "steps"

// A definition is a stateful step as flags, with the table that holds its state.
type definition struct{ Flags, Table string }

// quotedText matches a text literal of an expression.
const quotedText = `(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\x60[^\x60]*\x60)`

var (
	unquoteShell = strings.NewReplacer(`'\''`, `'`, `'`, ``)
	textOrSpace  = regexp.MustCompile(`(` + quotedText + `)|\s+`)
)

// normalized returns the flags without the spaces outside quoted text, so that
// a change of spacing does not count as a change of the step.
func (d definition) normalized() string {
	return textOrSpace.ReplaceAllString(unquoteShell.Replace(d.Flags), "$1")
}

// checkStepState refuses state that was saved by a step with another definition,
// unless --reset-step names that step. It then saves the present definitions.
func (j *Job) checkStepState(ctx context.Context) error {
	store, log := j.Pipeline.Store(), j.program.log
	present, saved := map[string]definition{}, map[string]definition{}
	for i, s := range j.program.steps {
		if s.stateful() {
			s.Idle = spec.Duration{} // --idle does not affect the state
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
	delta, resets := checkpoint.Delta{}, j.program.spec.ResetSteps
	for _, id := range slices.Sorted(maps.Keys(saved)) {
		was, now := saved[id], present[id]
		if was.normalized() == now.normalized() {
			delete(present, id)
			continue
		}
		used, err := hasKeys(ctx, store, was.Table)
		switch {
		case err != nil:
			return err
		case slices.Contains(j.program.spec.ResetSteps, id):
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
