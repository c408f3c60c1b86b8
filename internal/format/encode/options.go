package encode

// defaultMaxColumns limits the width of an output. Without it, JSON objects that use data as
// member names would add columns without end.
const defaultMaxColumns = 16384

// Options say how an output's columns may change.
type Options struct {
	// NewFields says what happens to a field or member that a Parquet output lacks. The default is
	// AddFields.
	NewFields NewFields
	// Declared, unless nil, reports whether a field belongs to the output's schema. Otherwise the
	// first records show which do.
	Declared func(name string) bool
	// MaxColumns is the width past which an output is refused. The default is 16384.
	MaxColumns int
	// Widens says that the pipeline commits only at its end, and is run again if it fails with
	// ErrWidened.
	Widens bool
	// Host is set if the output's parts are the files of a table.
	Host Host
}

// NewFields is a way to treat new fields.
type NewFields string

// The ways.
const (
	AddFields    NewFields = "add"    // start a part that has them
	RescueFields NewFields = "rescue" // keep their values in _rescued
	FailFields   NewFields = "fail"   // make their records bad
)

func (o Options) adds() bool { return o.NewFields == "" || o.NewFields == AddFields }
