package steps

import "github.com/streamer/streamer/internal/query/expr"

// Reads says which fields of its input a step needs, so that a columnar file's
// other columns can be left unread. The zero value needs every field.
type Reads struct {
	// Fields are those that the step's expressions name.
	Fields []string
	Others Others
}

// Others is what a step does with the fields that it does not name.
type Others uint8

const (
	// ReadsOthers means that the result depends on every field.
	ReadsOthers Others = iota
	// PassesOthers means that they reach the next step unread.
	PassesOthers
	// DropsOthers means that no later step or output can see them.
	DropsOthers
)

func reads(expressions []*expr.Expr, others Others) Reads {
	r := Reads{Others: others}
	for _, expression := range expressions {
		r.Fields = append(r.Fields, expression.Fields()...)
	}
	return r
}
