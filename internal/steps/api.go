package steps

import (
	"errors"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/eventtime"
	"github.com/streamer/streamer/internal/record"
)

// Explode makes one record of each element of a list, given as 'word = EXPR'.
func Explode(string, record.Locale) (Step, error) { return nil, errors.ErrUnsupported }

// Parse turns the field line into fields.
func Parse(string) (Step, error) { return nil, errors.ErrUnsupported }

// Lookup adds the columns of a table's matching row.
func Lookup(func(*flow.Pipeline) record.Stream, string, record.Locale) (Step, error) {
	return nil, errors.ErrUnsupported
}

// An Aggregation says what Aggregate computes.
type Aggregation struct {
	GroupBy, Agg, Time string
	Windows            eventtime.Windows
}

// Aggregate reduces each group of records to one.
func Aggregate(Aggregation, record.Locale) (Step, error) { return nil, errors.ErrUnsupported }

// Distinct keeps the first record with each key.
func Distinct(string, time.Duration, record.Locale) (Step, error) { return nil, errors.ErrUnsupported }

// Sort orders the records.
func Sort(string, int, record.Locale) (Step, error) { return nil, errors.ErrUnsupported }

// Limit passes on the first records.
func Limit(int) (Step, error) { return nil, errors.ErrUnsupported }
