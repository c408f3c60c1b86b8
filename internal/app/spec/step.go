package spec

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
