package job

import (
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestOneProgramBuildsAJobForEachListOfFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	expect.NoError(t, os.Mkdir("in", 0o777))
	expect.NoError(t, os.WriteFile("in/a.csv", []byte("k,n\nx,1\ny,2\n"), 0o666))
	expect.NoError(t, os.WriteFile("in/b.csv", []byte("k,n\ny,3\nz,4\nz,5\n"), 0o666))
	s := &spec.Spec{
		Name: "test", State: "state", Input: spec.Input{Paths: []string{"in"}},
		Steps: []spec.Step{{Kind: "distinct", Distinct: "k"}}, Outputs: []spec.Output{{To: "out/"}},
	}
	expect.NoError(t, s.Input.Settle.UnmarshalText([]byte("0")))
	program, err := Compile(s, Run, zap.NewNop())
	expect.NoError(t, err)
	found, err := filesource.Discover(t.Context(), program.files)
	expect.NoError(t, err)
	for i, want := range []Summary{{In: 2, Out: 2}, {In: 3, Out: 1, Filtered: 2}} {
		store, err := checkpoint.Open(program.State)
		expect.NoError(t, err)
		j, err := program.Build(Options{Store: store, Assignment: &filesource.Assignment{Files: []filesource.AssignedFile{{Path: found[i].Path}}}})
		expect.NoError(t, err)
		expect.NoError(t, j.Run(t.Context()))
		expect.NoError(t, store.Close())
		if got := j.Snapshot().Summary; got.In != want.In || got.Out != want.Out || got.Filtered != want.Filtered {
			t.Errorf("job %d: %v", i, got)
		}
	}
	if parts, _ := filepath.Glob("out/part-*"); len(parts) != 2 {
		t.Errorf("the parts are %q", parts)
	}
}

func TestDefinitionsDifferInTextButNotInSpacing(t *testing.T) {
	for _, c := range []struct {
		a, b spec.List
		same bool
	}{
		{`n = count(), s = sum(x)`, `n=count(),s=sum( x )`, true},
		{`n = sum(x == "a b")`, `n = sum(x == "ab")`, false},
		{`n = sum(x == 'a b')`, `n = sum(x == 'ab')`, false},
		{`n = sum(x)`, `n = sum(y)`, false},
		{`n = sum(x)`, `m = max(x == "--top 1"), n = sum(x)`, true},
		{`n = sum(x), m = max(x)`, `n = sum(x)`, true},
		{`n = sum(x), m = max(x)`, `n = sum(x), l = min(x)`, false},
	} {
		a, b := spec.Step{Kind: "agg", Agg: c.a}, spec.Step{Kind: "agg", Agg: c.b}
		if got := (definition{Flags: b.String()}).canFollow(definition{Flags: a.String()}); got != c.same {
			t.Errorf("%s and %s: same is %v", c.a, c.b, got)
		}
	}
}

func TestOnlyItsOwnAddressIsTheServerOfAProgram(t *testing.T) {
	for _, c := range []struct {
		listens, url string
		own          bool
	}{
		{"4222", "nats://127.0.0.1:4222/a", true},
		{"4222", "nats://u:p@localhost/a", true},
		{"4222", "nats://127.0.0.1:14222/a", false},
		{"4222", "nats://hub.example:4222/a", false},
		{"0.0.0.0:4222", "nats://hub.example:4222/a", true},
	} {
		p := &Program{spec: &spec.Spec{ServeNATS: c.listens}}
		if got := p.servesItself(c.url); got != c.own {
			t.Errorf("%s for a server at %s: got %v", c.url, c.listens, got)
		}
	}
}
