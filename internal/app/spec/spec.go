// Package spec describes a pipeline. Flags and YAML fill the same Spec, and the
// help and the JSON Schema come from it too, so an option is declared only here.
//
// The tags of a field:
//
//	yaml  its key, which is also its flag's name
//	flag  another name for the flag, or "-" for none
//	arg   what the help calls its value
//	enum  the values that it may have
//	env   the environment variable that gives its default
//	for   the kinds of output that it applies to
//	of    the step that it is a part of
//	is    "path" if a YAML file gives it relative to itself; "rare" if only "help flags" has it
package spec

import "github.com/streamer/streamer/internal/query/steps/convert"

// A Spec is everything that a user can say about a pipeline.
type Spec struct {
	Input   Input    `yaml:"input" help:"what is read"`
	Steps   []Step   `yaml:"steps" help:"what is done to each record, in order"`
	Outputs []Output `yaml:"outputs" help:"where records go; the default is standard output"`

	Name       string   `yaml:"name" arg:"NAME" help:"names the pipeline and its state (the YAML file's)"`
	State      string   `yaml:"state" arg:"DIR|URL" is:"path" help:"where progress is kept (for run: .streamer/NAME)"`
	Rejects    string   `yaml:"rejects" arg:"DEST" is:"path" help:"where bad records go (for run: STATE/rejects/)"`
	ResetSteps []string `yaml:"reset-step" arg:"ID" is:"rare" help:"forget the state of a step that has changed"`

	Cluster  string `yaml:"cluster" arg:"URL" help:"share the work with all at this NATS URL and --name"`
	Redefine bool   `yaml:"redefine" is:"rare" help:"replace the pipeline of a cluster whose workers are stopped"`

	ServeNATS        string   `yaml:"serve-nats" arg:"HOST:PORT" help:"run a JetStream server inside the process"`
	ServeNATSMaxSize Size     `yaml:"serve-nats-max-size" arg:"SIZE" is:"rare" help:"the most that this server stores (10GiB)"`
	HTTP             string   `yaml:"http" arg:"[HOST:]PORT" help:"serve a status page, /metrics, /healthz and /readyz"`
	GiveUp           Duration `yaml:"give-up" arg:"DURATION" is:"rare" help:"how long a replay waits out an S3 outage (2m)"`
	Workers          int      `yaml:"workers" arg:"N" is:"rare" help:"batches worked on at once (default: every core)"`
	MaxMemory        Size     `yaml:"max-memory" arg:"SIZE" is:"rare" help:"limit on the steps' state (default: half the memory)"`
	LogLevel         string   `yaml:"log-level" arg:"LEVEL" enum:"debug|info|warn|error" is:"rare" help:"the least that is logged (info)"`
	LogFormat        string   `yaml:"log-format" arg:"FORMAT" enum:"text|json" is:"rare" help:"if not text on a terminal and JSON elsewhere"`

	NATS NATS     `yaml:"nats" help:"how NATS servers are reached"`
	S3   S3Access `yaml:"s3" help:"how S3 is reached, where AWS_* variables and profiles do not say"`
}

// Input says what is read, and how.
type Input struct {
	// Fields are what the file that Schema names declares, once it has been loaded.
	Fields []convert.Field

	Paths   []string `yaml:"paths" flag:"-" is:"path" help:"files, directories, globs, s3:// and nats:// URLs, or - for standard input"`
	Format  string   `yaml:"format" arg:"FORMAT" enum:"lines|files|csv|tsv|jsonl|parquet" help:"if not by extension"`
	Columns List     `yaml:"columns" arg:"A,B" is:"rare" help:"name the columns of CSV files that have no header"`
	Types   Types    `yaml:"types" arg:"A:TYPE,…" help:"auto, or int, number, time, text, list<T> and so on"`
	Schema  string   `yaml:"schema" arg:"FILE" is:"path rare" help:"the fields and types of every record, as infer prints them"`
	Exclude []string `yaml:"exclude" arg:"GLOB" help:"skip the files and folders that match"`
	Since   Time     `yaml:"since" arg:"TIME" is:"rare" help:"read only what was modified or stored from this time on"`
	Until   Time     `yaml:"until" arg:"TIME" is:"rare" help:"read only what was modified or stored before this time"`

	NoHeader      bool   `yaml:"no-header" is:"rare" help:"name the columns _1, _2 and so on"`
	HeaderRow     int    `yaml:"header-row" arg:"N" is:"rare" help:"the line that holds the header, from 1"`
	Delimiter     string `yaml:"delimiter" arg:"CHAR" is:"rare" help:"what separates cells; tab is a tab"`
	Quote         string `yaml:"quote" arg:"CHAR" is:"rare" help:"what quotes a cell, or none"`
	Escape        string `yaml:"escape" arg:"CHAR" is:"rare" help:"a backslash if that escapes quotes, or none"`
	Comment       string `yaml:"comment" arg:"CHAR" is:"rare" help:"what starts a line that is skipped"`
	KeepSpaces    bool   `yaml:"keep-spaces" is:"rare" help:"keep the spaces around unquoted cells"`
	KeepEmptyRows bool   `yaml:"keep-empty-rows" is:"rare" help:"keep rows that have only separators"`
	Encoding      string `yaml:"encoding" arg:"NAME" is:"rare" help:"the text's encoding, such as windows-1252 (utf-8)"`
	RecordStart   string `yaml:"record-start" arg:"REGEX" is:"rare" help:"join the lines up to the next match into one record"`
	Records       string `yaml:"records" arg:"MEMBER" is:"rare" help:"read the elements of this member of each JSON document"`
	DecimalMark   string `yaml:"decimal-mark" arg:"CHAR" enum:".|," is:"rare" help:"decides numbers such as 1,234"`
	DateOrder     string `yaml:"date-order" arg:"ORDER" enum:"dmy|mdy" is:"rare" help:"decides dates such as 03/04/2024"`
	Timezone      string `yaml:"timezone" arg:"ZONE" is:"rare" help:"the zone of times that name none (UTC)"`

	Ready        string   `yaml:"ready" arg:"RULE" is:"rare" help:"hold files back: marker:SUFFIX, or success for _SUCCESS"`
	Start        string   `yaml:"start" arg:"WHERE" enum:"beginning|end" is:"rare" help:"where a first run starts in what is already there"`
	Poll         Duration `yaml:"poll" arg:"DURATION" is:"rare" help:"time between rescans"`
	Settle       Duration `yaml:"settle" arg:"DURATION" is:"rare" help:"quiet time after which a closed file counts as finished (2s)"`
	Stall        Duration `yaml:"stall" arg:"DURATION" is:"rare" help:"the longest pause of a writer that streamer cannot see (5m)"`
	Events       string   `yaml:"events" arg:"MODE" enum:"on|off" is:"rare" help:"off trusts only listings, as on a network file system"`
	OnChange     string   `yaml:"on-change" arg:"ACTION" enum:"reread|ignore|fail" is:"rare" help:"for a file rewritten with other bytes"`
	After        string   `yaml:"after" arg:"ACTION" is:"rare" help:"delete or move:DEST a file once it is committed"`
	AfterDelay   Duration `yaml:"after-delay" arg:"DURATION" is:"rare" help:"how long that file must be unchanged (for run: 1m)"`
	KeepReceipts Duration `yaml:"keep-receipts" arg:"DURATION" is:"rare" help:"how long a file that has gone is remembered (1d)"`
	OnGap        string   `yaml:"on-gap" arg:"ACTION" enum:"stop|resend|skip" is:"rare" help:"for a NATS stream that has lost messages"`

	MaxRecord  Size `yaml:"max-record" arg:"SIZE" is:"rare" help:"the largest record (64MiB)"`
	MaxFile    Size `yaml:"max-file" arg:"SIZE" is:"rare" help:"the largest file that is read whole (1GiB)"`
	MaxColumns int  `yaml:"max-columns" arg:"N" is:"rare" help:"the most columns (16384)"`
	MaxDepth   int  `yaml:"max-depth" arg:"N" is:"rare" help:"the deepest nesting of JSON (256)"`
}

// A Step is one thing that is done to records.
type Step struct {
	// Kind is the key of the step's main option. Only that option and those that
	// are "of" it are set.
	Kind string
	// Place is FILE:LINE:COLUMN for a step from a YAML file.
	Place string

	Where    string   `yaml:"where" arg:"EXPR" help:"keep the records for which EXPR holds"`
	Set      List     `yaml:"set" arg:"'A = EXPR, …'" help:"add or replace fields"`
	Select   List     `yaml:"select" arg:"'A, B = EXPR'" help:"choose fields"`
	Drop     List     `yaml:"drop" arg:"A,B" help:"remove fields"`
	Explode  List     `yaml:"explode" arg:"'A = EXPR'" help:"make a record of each element of a list"`
	Parse    string   `yaml:"parse" arg:"HOW" help:"make fields of line: json|csv|logfmt|combined|REGEX"`
	Lookup   string   `yaml:"lookup" arg:"FILE" is:"path" help:"add the columns of a small table's matching row"`
	On       List     `yaml:"on" of:"lookup" arg:"KEY" help:"the field that --lookup matches"`
	GroupBy  List     `yaml:"group-by" of:"agg" arg:"A,B" help:"the keys of --agg"`
	Agg      List     `yaml:"agg" arg:"'N = count(), …'" help:"also sum, avg, min, max, first, last, count_distinct"`
	Window   string   `yaml:"window" of:"agg" arg:"SIZE[/SLIDE]" help:"aggregate by windows of event time, such as 1m"`
	Time     string   `yaml:"time" of:"agg" arg:"EXPR" help:"a record's event time"`
	Lateness Duration `yaml:"lateness" of:"agg" arg:"DURATION" is:"rare" help:"how long a window waits for late records"`
	Idle     Duration `yaml:"idle" of:"agg" arg:"DURATION" is:"rare" help:"quiet time after which the last windows close"`
	Distinct List     `yaml:"distinct" arg:"A,B" help:"keep the first record of each key"`
	Within   Duration `yaml:"within" of:"distinct" arg:"DURATION" is:"rare" help:"how long --distinct remembers a key"`
	Sort     List     `yaml:"sort" arg:"-A,B" help:"order the records, - for descending (replay only)"`
	Limit    int      `yaml:"limit" arg:"N" help:"stop after N records"`

	given []string
}

// An Output is one place where records go.
type Output struct {
	// WherePlace is FILE:LINE:COLUMN of Where, which only a YAML file can give.
	WherePlace string
	// OmitEmpty creates nothing until there is a record. It is set for the rejects.
	OmitEmpty bool

	To           string   `yaml:"to" flag:"output" arg:"DEST" is:"path" help:"dir/, file, s3://…, nats://HOST:PORT/SUBJECT or -"`
	Where        string   `yaml:"where" flag:"-" help:"only the records for which this expression holds"`
	Format       string   `yaml:"format" flag:"output-format" arg:"FORMAT" enum:"lines|csv|tsv|jsonl|parquet|table|spreadsheet" help:"if not by extension or as the input"`
	Overwrite    bool     `yaml:"overwrite" help:"replace earlier output once the new one is complete"`
	PartitionBy  List     `yaml:"partition-by" for:"directory|remote store" arg:"A,B" help:"write a=…/b=…/ folders"`
	NewFields    string   `yaml:"new-fields" for:"directory|file|remote store|standard output" arg:"ACTION" enum:"add|rescue|fail" is:"rare" help:"for a field that a Parquet output lacks (add; rescue under --schema)"`
	Compress     string   `yaml:"compress" for:"directory|file|remote store|standard output" arg:"HOW" enum:"gzip|zstd" is:"rare" help:"compress the files"`
	RollSize     Size     `yaml:"roll-size" arg:"SIZE" is:"rare" help:"end a part at this size (128MiB)"`
	RollInterval Duration `yaml:"roll-interval" arg:"DURATION" is:"rare" help:"end a part after this long (10s; 60s for S3 or Parquet)"`
	Delivery     string   `yaml:"delivery" for:"NATS" arg:"PROMISE" enum:"exactly-once|at-least-once" is:"rare" help:"what is promised of messages"`
	Pack         int      `yaml:"pack" for:"NATS" arg:"N" is:"rare" help:"put up to N records in a message"`
	OnGap        string   `yaml:"on-gap" for:"NATS" arg:"ACTION" enum:"stop|resend|skip" is:"rare" help:"for a NATS stream that has lost messages"`
}

// NATS says how NATS servers are reached.
type NATS struct {
	Creds    string `yaml:"creds" flag:"nats-creds" env:"NATS_CREDS" arg:"FILE" is:"path rare" help:"a credentials file"`
	NKey     string `yaml:"nkey" flag:"nats-nkey" env:"NATS_NKEY" arg:"FILE" is:"path rare" help:"an NKey seed"`
	Token    string `yaml:"token" flag:"nats-token" env:"NATS_TOKEN" arg:"TOKEN" is:"rare" help:"a token; also guards --serve-nats"`
	User     string `yaml:"user" flag:"nats-user" env:"NATS_USER" arg:"NAME" is:"rare" help:"a user; also guards --serve-nats"`
	Password string `yaml:"password" flag:"nats-password" env:"NATS_PASSWORD" arg:"TEXT" is:"rare" help:"that user's password"`
	CA       string `yaml:"ca" flag:"nats-ca" env:"NATS_CA" arg:"FILE" is:"path rare" help:"the certificates that vouch for the server"`
	Cert     string `yaml:"cert" flag:"nats-cert" env:"NATS_CERT" arg:"FILE" is:"path rare" help:"the client's certificate"`
	Key      string `yaml:"key" flag:"nats-key" env:"NATS_KEY" arg:"FILE" is:"path rare" help:"that certificate's key"`
	Domain   string `yaml:"domain" flag:"nats-domain" env:"NATS_DOMAIN" arg:"NAME" is:"rare" help:"the JetStream domain, such as the hub behind a leaf node"`
	Replicas int    `yaml:"replicas" flag:"nats-replicas" arg:"N" is:"rare" help:"copies of a new stream (3 on a cluster, else 1)"`
}

// S3Access says how S3 is reached, beyond what the AWS SDK finds by itself.
type S3Access struct {
	Endpoint      string `yaml:"endpoint" flag:"s3-endpoint" arg:"URL" is:"rare" help:"a compatible server, in place of AWS_ENDPOINT_URL"`
	Region        string `yaml:"region" flag:"s3-region" arg:"NAME" is:"rare" help:"in place of AWS_REGION"`
	Profile       string `yaml:"profile" flag:"s3-profile" arg:"NAME" is:"rare" help:"in place of AWS_PROFILE"`
	Anonymous     bool   `yaml:"anonymous" flag:"s3-anonymous" is:"rare" help:"send no credentials"`
	RequesterPays bool   `yaml:"requester-pays" flag:"s3-requester-pays" is:"rare" help:"accept the charges of requester-pays buckets"`
	KMSKey        string `yaml:"kms-key" flag:"s3-kms-key" arg:"KEY" is:"rare" help:"the KMS key that encrypts outputs, in place of the bucket's default"`
	Notify        string `yaml:"notify" flag:"s3-notify" arg:"URL" is:"rare" help:"the SQS queue or NATS subject with the bucket's notifications"`
}
