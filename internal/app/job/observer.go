package job

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
)

const (
	maxCauses    = 5
	maxCauseSize = 400
)

// An Overview is what the jobs of a plan have done in this process. Its size
// depends on the plan alone.
type Overview struct {
	Name string `json:"name"`
	// Nodes are the input, the steps, the outputs and the rejects, in that order.
	Nodes      []Node    `json:"nodes"`
	Files      int64     `json:"files"`
	Backlog    int64     `json:"backlog"`
	Rejected   int64     `json:"rejected"`
	Checkpoint time.Time `json:"checkpoint,omitzero"`
	// Recent and Causes have the newest first.
	Recent []filesource.Receipt `json:"recent"`
	Causes []Cause              `json:"causes"`
}

// A Node is one place that records pass.
type Node struct {
	// Kind is input, output, rejects, or the kind of a step.
	Kind    string `json:"kind"`
	Detail  string `json:"detail"`
	Records int64  `json:"records"`
	// Busy is the time spent on writing to it, and Down says that its server is out of reach.
	Busy time.Duration `json:"-"`
	Down bool          `json:"down"`
}

// A Cause is why a record was rejected, with the last place where that happened.
type Cause struct {
	Text string `json:"text"`
	File string `json:"file"`
	Line int64  `json:"line"`
}

// An Observer follows the jobs of a plan: one, or in a cluster many.
type Observer struct {
	mask *strings.Replacer

	mu      sync.Mutex
	ended   Overview
	counted Counts // of the same jobs
	running []*Job
}

// Observe returns an Observer of the jobs that are built from now on.
func (p *Plan) Observe() *Observer {
	mask := p.withoutLiterals()
	nodes := []Node{{Kind: "input", Detail: strings.Join(p.Inputs(), ", ")}}
	for _, s := range p.steps {
		nodes = append(nodes, Node{Kind: s.Kind, Detail: mask.Replace(s.outline())})
	}
	for _, o := range p.outputs {
		nodes = append(nodes, Node{Kind: "output", Detail: o.name})
	}
	if p.rejects != nil {
		nodes = append(nodes, Node{Kind: "rejects", Detail: p.rejects.name})
	}
	p.observer = &Observer{mask: mask, ended: Overview{Name: p.spec.Name, Nodes: nodes}, counted: Counts{Name: p.spec.Name}}
	if p.spec.Cluster != "" {
		// A worker may wait long for its first job. Its stages count from zero meanwhile.
		if idle, err := p.Build(Options{Share: new(filesource.Share)}); err == nil {
			p.observer.counted.add(idle)
		}
	}
	return p.observer
}

// outline returns the main part of a step as it was written.
func (s step) outline() string {
	return cmp.Or(s.Where, s.Parse, s.Lookup, string(cmp.Or(s.Set, s.Select, s.Drop, s.Explode, s.Agg, s.GroupBy, s.Distinct, s.Sort)))
}

// withoutLiterals leaves out the quoted text of the plan's expressions, which may be a key or a salt.
func (p *Plan) withoutLiterals() *strings.Replacer {
	var texts, pairs []string
	for _, s := range p.steps {
		texts = append(texts, s.outline(), string(s.GroupBy), string(s.On), s.Time)
	}
	for _, o := range p.spec.Outputs {
		texts = append(texts, o.Where)
	}
	literals := regexp.MustCompile(quotedText)
	for _, text := range texts {
		for _, literal := range literals.FindAllString(text, -1) {
			pairs = append(pairs, literal, `"…"`)
		}
	}
	return strings.NewReplacer(pairs...)
}

// Overview may be called at any time.
func (o *Observer) Overview() Overview {
	o.mu.Lock()
	defer o.mu.Unlock()
	view := o.ended
	view.Nodes, view.Recent, view.Causes = slices.Clone(view.Nodes), slices.Clone(view.Recent), slices.Clone(view.Causes)
	for _, j := range o.running {
		view.add(j)
		_, backlog := j.Progress()
		view.Backlog += backlog
		view.Nodes[0].Down = slices.ContainsFunc(j.sources, func(s *flow.Stage) bool { return s.Stats.Down.Load() })
		for i, sink := range j.sinks {
			view.Nodes[len(j.meters)+i].Down = sink.Stats.Down.Load()
		}
	}
	for i := range view.Recent {
		view.Recent[i].Cause = o.mask.Replace(view.Recent[i].Cause)
	}
	return view
}

// add adds a job's totals.
func (v *Overview) add(j *Job) {
	summary := j.Summary()
	v.Files, v.Rejected = v.Files+summary.Files, v.Rejected+summary.Rejected
	v.Nodes[0].Records += summary.In
	for i, meter := range j.meters[1:] {
		v.Nodes[1+i].Records += meter.records.Load()
	}
	for i, sink := range j.sinks {
		node := &v.Nodes[len(j.meters)+i]
		node.Records += sink.Stats.Records.Load()
		node.Busy += time.Duration(sink.Stats.Busy.Load())
	}
	if at := j.Pipeline.Stats.LastCheckpoint.Load(); at != 0 {
		v.Checkpoint = time.Unix(0, at)
	}
	if j.Files != nil {
		v.Recent = filesource.Newest(j.Files.Recent(), v.Recent)
	}
}

// follow counts a job as running until end is called.
func (o *Observer) follow(j *Job) (end func()) {
	if o == nil {
		return func() {}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running = append(o.running, j)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.running = slices.DeleteFunc(o.running, func(other *Job) bool { return other == j })
		o.ended.add(j)
		o.counted.add(j)
	}
}

// noteCauses passes rejects on, and keeps their last few different causes.
func (o *Observer) noteCauses(rejects flow.Stream[flow.Reject]) flow.Stream[flow.Reject] {
	if o == nil {
		return rejects
	}
	return flow.Serial(rejects, func(_ context.Context, in, out *flow.Batch[flow.Reject]) error {
		out.Items, out.Origins = append(out.Items, in.Items...), append(out.Origins, in.Origins...)
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, reject := range in.Items {
			text := o.mask.Replace(reject.Cause.Error())
			cause := Cause{Text: strings.Clone(text[:min(len(text), maxCauseSize)]), Line: reject.Line}
			if reject.File != nil {
				cause.File = reject.File.Path
			}
			others := slices.DeleteFunc(o.ended.Causes, func(other Cause) bool { return other.Text == cause.Text })
			o.ended.Causes = slices.Insert(others[:min(len(others), maxCauses-1)], 0, cause)
		}
		return nil
	})
}
