package format

import "github.com/streamer/streamer/internal/query/record"

// An Operator is a comparison that is false for a null.
type Operator string

// The operators.
const (
	Equal          Operator = "=="
	Less           Operator = "<"
	LessOrEqual    Operator = "<="
	Greater        Operator = ">"
	GreaterOrEqual Operator = ">="
)

// A Condition compares a column, on the left, with a number, a text or a time.
type Condition struct {
	Column   string
	Operator Operator
	Constant record.Value
}
