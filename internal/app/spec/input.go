package spec

import (
	"errors"
	"strconv"

	"github.com/streamer/streamer/internal/query/steps/convert"
)

// Input says what is read, and how.
type Input struct {
	// Fields are what the file that Schema names declares, once it has been loaded.
	Fields []convert.Field

	Paths   []string `yaml:"paths" flag:"-" is:"input" help:"files, directories, globs, tables, URLs such as s3:// and nats://, or - for standard input"`
	Format  string   `yaml:"format" arg:"FORMAT" enum:"lines|files|csv|tsv|jsonl|parquet|delta" help:"if not by name or content"`
	Columns List     `yaml:"columns" arg:"A,B" is:"rare" help:"name the columns of CSV files that have no header"`
	Types   Types    `yaml:"types" arg:"A:TYPE,…" help:"auto, or int, number, time, text, list<T> and so on"`
	Schema  string   `yaml:"schema" arg:"FILE" is:"path rare" help:"the fields and types of every record, as infer prints them"`
	Exclude []string `yaml:"exclude" arg:"GLOB" help:"skip the files and folders that match"`
	Since   Time     `yaml:"since" arg:"TIME" is:"rare" help:"read only what was modified or stored from this time on"`
	Until   Time     `yaml:"until" arg:"TIME" is:"rare" help:"read only what was modified or stored before this time"`

	NoHeader      bool   `yaml:"no-header" is:"rare" help:"name the columns _1, _2 and so on"`
	HeaderRow     int    `yaml:"header-row" arg:"N" is:"rare" help:"the line that holds the header, from 1"`
	Delimiter     string `yaml:"delimiter" arg:"TEXT" is:"rare" help:"what separates cells; tab is a tab"`
	Quote         string `yaml:"quote" arg:"CHAR" is:"rare" help:"what quotes a cell, or none"`
	Escape        string `yaml:"escape" arg:"CHAR" is:"rare" help:"a backslash for the escapes of MySQL and PostgreSQL, or none"`
	Comment       string `yaml:"comment" arg:"CHAR" is:"rare" help:"what starts a line that is skipped"`
	KeepSpaces    bool   `yaml:"keep-spaces" is:"rare" help:"keep the spaces around unquoted cells"`
	KeepEmptyRows bool   `yaml:"keep-empty-rows" is:"rare" help:"keep rows that have only separators"`
	Nulls         List   `yaml:"nulls" arg:"A,B" is:"rare" help:"the cells that mean null"`
	Footer        Count  `yaml:"footer" arg:"N" is:"rare" help:"skip each file's last N rows; 0 says that they are data"`
	Subtotals     string `yaml:"subtotals" arg:"ACTION" enum:"skip|keep" is:"rare" help:"for rows that look like subtotals, which are otherwise bad"`
	Encoding      string `yaml:"encoding" arg:"NAME" is:"rare" help:"the text's encoding, such as windows-1252 (utf-8)"`
	RecordStart   string `yaml:"record-start" arg:"REGEX" is:"rare" help:"join the lines up to the next match into one record"`
	Records       string `yaml:"records" arg:"MEMBER" is:"rare" help:"read the elements of this member of each JSON document"`
	DecimalMark   string `yaml:"decimal-mark" arg:"CHAR" enum:".|," is:"rare" help:"decides numbers such as 1,234"`
	Currency      string `yaml:"currency" arg:"SIGN" is:"rare" help:"that of all amounts, such as EUR, or any to allow several"`
	DateOrder     string `yaml:"date-order" arg:"ORDER" enum:"dmy|mdy" is:"rare" help:"decides dates such as 03/04/2024"`
	Timezone      string `yaml:"timezone" arg:"ZONE" is:"rare" help:"the zone of times that name none (UTC)"`

	Ready        string   `yaml:"ready" arg:"RULE" is:"rare" help:"hold files back: marker:SUFFIX, or success for _SUCCESS"`
	Start        string   `yaml:"start" arg:"WHERE" enum:"beginning|end" is:"rare" help:"where a first run starts in what is already there"`
	Poll         Duration `yaml:"poll" arg:"DURATION" is:"rare shared" help:"time between rescans"`
	Settle       Duration `yaml:"settle" arg:"DURATION" is:"rare shared" help:"quiet time after which a closed file counts as finished (2s)"`
	Stall        Duration `yaml:"stall" arg:"DURATION" is:"rare shared" help:"the longest pause of a writer that streamer cannot see (5m)"`
	Events       string   `yaml:"events" arg:"MODE" enum:"on|off" is:"rare shared" help:"off trusts only listings, as on a network file system"`
	OnChange     string   `yaml:"on-change" arg:"ACTION" enum:"reread|ignore|fail" is:"rare shared" help:"for a file rewritten with other bytes"`
	After        string   `yaml:"after" arg:"ACTION" is:"rare" help:"delete or move:DEST a file once it is committed"`
	AfterDelay   Duration `yaml:"after-delay" arg:"DURATION" is:"rare" help:"how long that file must be unchanged (for run: 1m)"`
	KeepReceipts Duration `yaml:"keep-receipts" arg:"DURATION" is:"rare shared" help:"how long a file that has gone is remembered (1d)"`
	ExpectEvery  Duration `yaml:"expect-every" arg:"DURATION" is:"rare" help:"an input with no new data for this long is overdue"`
	OnGap        string   `yaml:"on-gap" arg:"ACTION" enum:"stop|resend|skip" is:"rare shared" help:"for a NATS stream that has lost messages"`

	MaxRecord  Size `yaml:"max-record" arg:"SIZE" is:"rare shared" help:"the largest record (64MiB)"`
	MaxFile    Size `yaml:"max-file" arg:"SIZE" is:"rare shared" help:"the most of one file that is held in memory (1GiB)"`
	MaxColumns int  `yaml:"max-columns" arg:"N" is:"rare shared" help:"the most columns (16384)"`
	MaxDepth   int  `yaml:"max-depth" arg:"N" is:"rare shared" help:"the deepest nesting of JSON (256)"`
}

// A Count is a whole number that also knows whether it was given.
type Count struct {
	N     int
	given bool
}

// UnmarshalText reads a whole number from 0 up.
func (c *Count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 0 {
		return errors.New("is not a whole number from 0 up")
	}
	*c = Count{n, true}
	return nil
}

func (c Count) String() string { return strconv.Itoa(c.N) }

// IsExplicitZero reports whether 0 was given.
func (c Count) IsExplicitZero() bool { return c.given && c.N == 0 }
