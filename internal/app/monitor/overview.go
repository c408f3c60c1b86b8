package monitor

import (
	"os"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
	"github.com/streamer/streamer/internal/filesource"
)

// An overview is a job.Snapshot in the form that the page's script draws.
type overview struct {
	Name string `json:"name"`
	// Nodes are the input, the steps, the outputs and the rejects, in that order.
	Nodes      []node               `json:"nodes"`
	Files      int64                `json:"files"`
	Backlog    int64                `json:"backlog"`
	Rejected   int64                `json:"rejected"`
	Checkpoint time.Time            `json:"checkpoint,omitzero"`
	Recent     []filesource.Receipt `json:"recent"`
	Causes     []job.Cause          `json:"causes"`
}

// A node is one box in the page's diagram.
type node struct {
	// Kind is input, output, rejects, or the kind of a step.
	Kind    string        `json:"kind"`
	Detail  string        `json:"detail"`
	Records int64         `json:"records"`
	Busy    time.Duration `json:"-"`
	Down    bool          `json:"down"`
}

func overviewOf(s job.Snapshot) overview {
	view := overview{
		Name: s.Name, Files: s.Files, Backlog: s.Backlog(), Rejected: s.Rejected, Checkpoint: s.LastCheckpoint,
		Nodes: nodesOf(s), Recent: s.Recent, Causes: s.Causes,
	}
	for i := range view.Recent {
		view.Recent[i].Path, view.Recent[i].Cause = shortPath(view.Recent[i].Path), terminal.Visible(view.Recent[i].Cause)
	}
	for i := range view.Causes {
		view.Causes[i].File, view.Causes[i].Text = shortPath(view.Causes[i].File), terminal.Visible(view.Causes[i].Text)
	}
	return view
}

// nodesOf draws all inputs as one node.
func nodesOf(s job.Snapshot) []node {
	nodes := []node{{Kind: "input", Records: s.In}}
	for _, stage := range s.Stages {
		n := node{Kind: stage.Kind, Detail: stage.Detail, Records: stage.Records, Busy: stage.Busy, Down: stage.Down}
		switch stage.Role {
		case job.Auxiliary:
			continue
		case job.Input:
			nodes[0].Detail, nodes[0].Down = stage.Detail, nodes[0].Down || stage.Down
			continue
		case job.Output:
			n.Kind = "output"
		case job.Rejects:
			n.Kind = "rejects"
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// shortPath leaves out the working directory, and spells out control characters.
func shortPath(path string) string {
	if dir, err := os.Getwd(); err == nil {
		path = strings.TrimPrefix(path, dir+string(os.PathSeparator))
	}
	return terminal.Visible(path)
}
