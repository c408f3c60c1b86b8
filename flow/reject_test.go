package flow_test

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func rejectedLines(p *flow.Pipeline) stream {
	return flow.Serial(p.Rejects(), func(_ context.Context, in *flow.Batch[flow.Reject], out *batch) error {
		for _, reject := range in.Items {
			out.Items = append(out.Items, int(reject.Line))
		}
		return nil
	})
}

func TestTheFirstRejectInInputOrderEndsARun(t *testing.T) {
	for _, workers := range []int{1, 8} {
		p := flow.New(flow.Options{Workers: workers})
		in := rejecting(finite(p, counting(0, 1000)), func(n int) bool { return n > 502 })
		output := record(rejecting(in, func(n int) bool { return n == 501 }))
		err := p.Run(t.Context())
		expect.Error(t, err, "numbers:502: boom")
		expect.Equal(t, errors.Is(err, errBoom), true)
		expect.Equal(t, output.Items(), nil)
	}
}

func TestOnlySomeOfManyFailedFilesAreLogged(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	p := flow.New(flow.Options{Log: zap.New(core)})
	record(flow.Serial(finite(p, counting(0, 100)), func(_ context.Context, in, out *batch) error {
		for range in.Items {
			out.Rejects = append(out.Rejects, flow.Reject{Origin: flow.Origin{File: new(flow.File)}, Cause: errBoom, WholeFile: true})
		}
		return nil
	}))
	rejected := record(rejectedLines(p))
	expect.Equal(t, p.Run(t.Context()), nil)
	expect.Equal(t, len(rejected.Items()), 100)
	expect.Equal(t, logs.Len(), 11)
}

func TestRejectsAreInOrderCountedAndLoggedInOneLine(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	p := flow.New(flow.Options{Log: zap.New(core)})
	in := rejecting(finite(p, counting(0, 100)), func(n int) bool { return n%2 == 1 })
	record(rejecting(singly(in), func(n int) bool { return n%2 == 0 }))
	rejected := record(rejectedLines(p))
	expect.NoError(t, p.Run(t.Context()))
	expect.Equal(t, rejected.Items(), span(1, 101))
	expect.Equal(t, p.Stats.Rejected.Load(), 100)
	expect.Equal(t, logs.Len(), 1)
	expect.Equal(t, logs.All()[0].ContextMap(), map[string]any{"count": int64(100), "first": "numbers:1: boom"})
}

func TestARejectCountsIfAnyBranchCarriesIt(t *testing.T) {
	p := flow.New(flow.Options{})
	in := rejecting(finite(p, counting(0, 10)), func(n int) bool { return n == 7 })
	record(inParallel(in, func(_ context.Context, _, out *batch) error {
		out.Rejects = out.Rejects[:0]
		return nil
	}))
	record(in)
	expect.Error(t, p.Run(t.Context()), "numbers:8: boom")
}

func TestAFileFailsOnce(t *testing.T) {
	p, file := flow.New(flow.Options{}), &flow.File{Path: "a.gz"}
	record(finite(p, func(_ context.Context, _ []byte, out *emitter) error {
		at := func(line int64) flow.Origin { return flow.Origin{File: file, Line: line} }
		return out.Emit(batch{Rejects: []flow.Reject{
			{Origin: at(1), Cause: errors.New("bad record")},
			{Origin: at(2), Cause: errBoom, WholeFile: true},
			{Origin: at(3), Cause: errors.New("and again"), WholeFile: true},
		}}, nil)
	}))
	rejected := record(rejectedLines(p))
	expect.NoError(t, p.Run(t.Context()))
	expect.Equal(t, rejected.Items(), []int{1, 2})
	expect.Equal(t, file.Failure(), errBoom)
	expect.Equal(t, []int64{file.Rejected(), p.Stats.FailedFiles.Load()}, []int64{1, 1})
}

func TestARejectAmongTheRejectsEndsTheRun(t *testing.T) {
	p, always := flow.New(flow.Options{}), func(int) bool { return true }
	record(rejecting(finite(p, counting(0, 1)), always))
	record(rejecting(rejectedLines(p), always))
	expect.Error(t, p.Run(t.Context()), "boom")
}
