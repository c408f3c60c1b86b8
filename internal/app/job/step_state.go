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
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/state/spill"
)

// stepsTable holds a definition for each stateful step, by its id.
const stepsTable = "steps"

// A definition is a stateful step as flags, with the table that holds its state.
type definition struct{ Flags, Table string }

// quotedText matches a text literal of an expression.
const quotedText = `(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\x60[^\x60]*\x60)`

var (
	unquoteShell = strings.NewReplacer(`'\''`, `'`, `'`, ``)
	flagAndValue = regexp.MustCompile(`--([a-z-]+) ((?:'[^']*'|\\'|[^ '])*)`)
	textOrSpace  = regexp.MustCompile(`(` + quotedText + `)|\s+`)
)

// options returns the values of the flags by name, apart from those that only say when results
// are written.
func (d definition) options() map[string]string {
	options := map[string]string{}
	for _, match := range flagAndValue.FindAllStringSubmatch(d.Flags, -1) {
		if !slices.Contains([]string{"idle", "lateness", "late", "keep-windows"}, match[1]) {
			options[match[1]] = unquoteShell.Replace(match[2])
		}
	}
	return options
}

// normalized returns text without the spaces outside quotes, so that a change of spacing does
// not count as a change of the step.
func normalized(text string) string { return textOrSpace.ReplaceAllString(text, "$1") }

// canFollow reports whether a step can go on with the state of an earlier definition. An aggregate
// may have gained or lost results.
func (d definition) canFollow(earlier definition) bool {
	now, was := d.options(), earlier.options()
	has := func(all, some string) bool {
		items := expr.SplitList(normalized(all))
		return some == "" || !slices.ContainsFunc(expr.SplitList(normalized(some)), func(item string) bool { return !slices.Contains(items, item) })
	}
	if d.Flags == "" || !has(now["agg"], was["agg"]) && !has(was["agg"], now["agg"]) {
		return false
	}
	delete(now, "agg")
	delete(was, "agg")
	return maps.EqualFunc(now, was, func(a, b string) bool { return normalized(a) == normalized(b) })
}

// keepLayout saves the earlier results of an aggregate that has changed, since its state is stored in their order.
func (j *Job) keepLayout(ctx context.Context, id string, was, now definition, delta checkpoint.Delta) error {
	earlier := was.options()["agg"]
	if normalized(earlier) == normalized(now.options()["agg"]) {
		return nil
	}
	j.program.log.Info("an aggregate's results have changed: those that it had keep their state, and new ones count from now on", zap.String("step", id))
	layout, err := j.Pipeline.Store().Get(ctx, was.Table, steps.LayoutKey)
	if layout == nil {
		delta.Put(was.Table, steps.LayoutKey, []byte(earlier))
	}
	return err
}

// checkStepState refuses state that was saved by a step with another definition,
// unless --reset-step names that step. It then saves the present definitions.
func (j *Job) checkStepState(ctx context.Context) error {
	store, log := j.Pipeline.Store(), j.program.log
	present, saved := map[string]definition{}, map[string]definition{}
	for _, part := range j.withInputs() {
		for i, s := range part.program.steps {
			if s.stateful() {
				s.Join = "" // like the first input, it may move
				present[part.stages[i].ID()] = definition{s.String(), part.stages[i].Table()}
			}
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
	var cleared []string // tables
	delta, resets := checkpoint.Delta{}, j.program.spec.ResetSteps
	for _, id := range slices.Sorted(maps.Keys(saved)) {
		was, now := saved[id], present[id]
		if was == now {
			delete(present, id)
			continue
		}
		// An aggregate whose results have changed could keep its state, but --reset-step still clears it.
		reset := slices.Contains(resets, id) && normalized(was.options()["agg"]) != normalized(now.options()["agg"])
		if now.canFollow(was) && !reset {
			if err := j.keepLayout(ctx, id, was, now, delta); err != nil {
				return err
			}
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
		cleared = append(cleared, was.Table)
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
	if err := clearTables(ctx, store, cleared); err != nil {
		return err
	}
	return store.Save(ctx, delta)
}

// clearTables removes the state of some steps. Their definitions must be replaced only afterwards,
// so that a start after a crash frees the blobs that are left.
func clearTables(ctx context.Context, store checkpoint.Store, tables []string) error {
	for _, table := range tables {
		delta := checkpoint.Delta{}
		delta.Clear(table)
		if err := store.Save(ctx, delta); err != nil {
			return err
		}
		if err := spill.Remove(ctx, store, table); err != nil {
			return err
		}
	}
	return nil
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
