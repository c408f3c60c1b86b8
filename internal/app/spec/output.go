package spec

// An Output is one place where records go.
type Output struct {
	// WherePlace is FILE:LINE:COLUMN of Where, which only a YAML file can give.
	WherePlace string
	// OmitEmpty creates nothing until there is a record. It is set for the rejects.
	OmitEmpty bool

	To           string   `yaml:"to" flag:"output" arg:"DEST" is:"path" help:"dir/, file, s3://…, nats://HOST:PORT/SUBJECT or -"`
	Where        string   `yaml:"where" flag:"-" help:"only the records for which this expression holds"`
	Format       string   `yaml:"format" flag:"output-format" arg:"FORMAT" enum:"lines|csv|tsv|jsonl|parquet|table|spreadsheet|delta" help:"if not by extension or as the input"`
	Overwrite    bool     `yaml:"overwrite" help:"replace earlier output once the new one is complete"`
	PartitionBy  List     `yaml:"partition-by" for:"directory|remote store" arg:"A,B" help:"write a=…/b=…/ folders"`
	NewFields    string   `yaml:"new-fields" for:"directory|file|remote store|standard output" arg:"ACTION" enum:"add|rescue|fail" is:"rare" help:"for a field that a Parquet output lacks (add; rescue under --schema)"`
	Compress     string   `yaml:"compress" for:"directory|file|remote store|standard output" arg:"HOW" enum:"gzip|zstd" is:"rare" help:"compress the files"`
	RollSize     Size     `yaml:"roll-size" arg:"SIZE" is:"rare" help:"end a part at this size (128MiB)"`
	RollInterval Duration `yaml:"roll-interval" arg:"DURATION" is:"rare" help:"end a part after this long (10s; 60s for S3 or Parquet)"`
	Key          List     `yaml:"key" for:"directory|file|remote store" arg:"A,B" is:"rare" help:"keep one row of a table for each value of these fields"`
	OrderBy      string   `yaml:"order-by" for:"directory|file|remote store" arg:"FIELD" is:"rare" help:"a key's row is the one with the highest value (the last)"`
	DeleteWhen   string   `yaml:"delete-when" for:"directory|file|remote store" arg:"EXPR" is:"rare" help:"a record for which this holds deletes its key's row"`
	Replace      string   `yaml:"replace" for:"directory|file|remote store" arg:"WHAT" enum:"partitions|all" is:"rare" help:"the rows of a table that a replay takes the place of"`
	Upkeep       string   `yaml:"upkeep" for:"directory|file|remote store" arg:"SWITCH" enum:"on|off" is:"rare" help:"merge a table's small files and remove old ones (on if streamer created it)"`
	KeepVersions Duration `yaml:"keep-versions" for:"directory|file|remote store" arg:"DURATION" is:"rare" help:"how long a table's old versions stay readable (the table's retention, or 7d)"`
	Delivery     string   `yaml:"delivery" for:"NATS" arg:"PROMISE" enum:"exactly-once|at-least-once" is:"rare" help:"what is promised of messages"`
	Pack         int      `yaml:"pack" for:"NATS" arg:"N" is:"rare" help:"put up to N records in a message"`
	OnGap        string   `yaml:"on-gap" for:"NATS" arg:"ACTION" enum:"stop|resend|skip" is:"rare" help:"for a NATS stream that has lost messages"`
}

// Delta is the Format of a Delta Lake table.
const Delta = "delta"

// IsTable reports whether the output is a Delta Lake or Iceberg table.
func (o Output) IsTable() bool { return o.Format == Delta || Scheme(o.To) == "iceberg" }
