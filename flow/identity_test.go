package flow_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// runSources runs one source for each word of a program, which is LOCATION,… or
// NAME=LOCATION,…. It returns which source of which run saved each one's position
// first, as RUN.PLACE.
func runSources(t *testing.T, store checkpoint.Store, run int, program string) (string, error) {
	p, words := flow.New(flow.Options{Store: store}), strings.Fields(program)
	origins := make([]string, len(words))
	record(flow.From(p.Stage("another kind"), script{read: counting(0, 0)}))
	for i, word := range words {
		name, locations, named := strings.Cut(word, "=")
		if !named {
			name, locations = "", word
		}
		stage := p.StageFor(flow.Identity{Kind: "source", Name: name, Locations: strings.Split(locations, ",")})
		record(flow.From(stage, script{read: func(_ context.Context, position []byte, out *emitter) error {
			if position == nil {
				position = []byte(strconv.Itoa(run) + "." + strconv.Itoa(i+1))
			}
			origins[i] = string(position)
			return out.Emit(batch{}, position)
		}}))
	}
	err := p.Run(t.Context())
	return strings.Join(origins, " "), err
}

func TestStagesFindTheirStateAfterEdits(t *testing.T) {
	for _, c := range []struct{ name, programs, want, refusal string }{
		{name: "swapped", programs: "a b | b a", want: "1.2 1.1"},
		{name: "added in front", programs: "a | b a", want: "2.1 1.1"},
		{name: "removed from the front", programs: "a b | b", want: "1.2"},
		{name: "removed and put back", programs: "a b | b | b a", want: "1.2 1.1"},
		{name: "a new one does not inherit a removed one's state", programs: "a b | a | a c", want: "1.1 3.2"},
		{name: "one removed and one added", programs: "a b | b c", want: "1.2 2.2"},
		{name: "a list is edited", programs: "a,x b | b a,y", want: "1.2 1.1"},
		{name: "all moved", programs: "a b | c d", want: "1.1 1.2"},
		{name: "moved back", programs: "a | b | a", want: "1.1"},
		{name: "moved after a run without that kind", programs: "a | | b", want: "1.1"},
		{name: "named later", programs: "a b | y=b x=a", want: "1.2 1.1"},
		{name: "a name outweighs locations", programs: "x=a y=b | y=a x=b", want: "1.2 1.1"},
		{name: "a name is dropped", programs: "x=a y=b | b a", want: "1.2 1.1"},
		{name: "a new name starts afresh", programs: "x=a | y=a", want: "2.1"},
		{name: "a second reader of one location", programs: "a,b | b a,b", want: "2.1 1.1"},
		{name: "lookalikes keep their order", programs: "a a | b a a", want: "2.1 1.1 1.2"},
		{name: "a named lookalike is added", programs: "a | x=a a", want: "2.1 1.1"},
		{name: "a lookalike claims its state", programs: "a a | source#2=a", want: "1.2"},
		{name: "split with a name", programs: "a,b | x=b a", want: "2.1 1.1"},
		{name: "a lookalike is added", programs: "a | a a", refusal: "cannot be told apart"},
		{name: "a lookalike is removed", programs: "a a | a", refusal: `["source" "source#2"]`},
		{name: "split", programs: "a,b | a b", refusal: "b was read by another source"},
		{name: "merged", programs: "a b | a,b", refusal: "b was read by another source"},
		{name: "replaced and added again", programs: "a | b | b a", refusal: "a was read by another source"},
		{name: "one name twice", programs: "x=a x=b", refusal: `two stages are named "x"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := openStore(t)
			var got string
			var err error
			for i, program := range strings.Split(c.programs, "|") {
				expect.NoError(t, err)
				got, err = runSources(t, store, i+1, program)
			}
			if c.refusal != "" {
				expect.Error(t, err, c.refusal)
				return
			}
			expect.NoError(t, err)
			expect.Equal(t, got, c.want)
		})
	}
}

func TestStateSavedWithoutIdentitiesGoesByPlace(t *testing.T) {
	store, old := openStore(t), checkpoint.Delta{}
	old.Put("positions", "source", []byte("first"))
	old.Put("positions", "source#2", []byte("second"))
	expect.NoError(t, store.Save(t.Context(), old))
	for _, c := range [][2]string{{"a", "first"}, {"a b", "first second"}, {"b a", "second first"}} {
		got, err := runSources(t, store, 1, c[0])
		expect.NoError(t, err)
		expect.Equal(t, got, c[1])
	}
}

// intentSink prepares its location as its intent, and notes the intents that it is given.
type intentSink struct {
	probe
	location  string
	committed *[]string
	err       error
}

func (s intentSink) Prepare(context.Context, *flow.Barrier) (flow.Flush, error) {
	return func(context.Context) ([]byte, error) { return []byte(s.location), nil }, nil
}

func (s intentSink) Commit(_ context.Context, intent []byte) error {
	if s.err == nil {
		*s.committed = append(*s.committed, string(intent))
	}
	return s.err
}

func TestSwappedSinksFinishTheirOwnCommits(t *testing.T) {
	store, committed := openStore(t), map[string]*[]string{"a": new([]string), "b": new([]string)}
	run := func(err error, locations ...string) error {
		p := flow.New(flow.Options{Store: store})
		in := finite(p, counting(0, 3))
		for _, location := range locations {
			sink := intentSink{func(context.Context, string) error { return nil }, location, committed[location], err}
			flow.To(in, p.StageFor(flow.Identity{Kind: "sink", Locations: []string{location}}), sink)
		}
		return p.Run(t.Context())
	}
	expect.Error(t, run(errBoom, "a", "b"), "boom")
	expect.NoError(t, run(nil, "b", "a"))
	expect.Equal(t, (*committed["a"])[0]+(*committed["b"])[0], "ab")
}
