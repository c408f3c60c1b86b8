package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed peer.py
var peerScript string

// enoughSeconds cuts slow jobs short. Once an engine has spent this long on a job and has
// one timed run, its other runs are skipped.
const enoughSeconds = 4

// A timing holds the runs of one engine on one job. The first run only warms up, and does not count.
type timing struct {
	Seconds []float64
	PeakKiB int64
	Digest  string // what the engine "digest" of peer.py gives instead
	written int64  // the bytes of the output
}

func (t timing) ran() bool { return len(t.Seconds) > 1 }

func (t timing) median() float64 { return percentile(t.Seconds[1:], 50) }

func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*percent/100]
}

// A trial is a job with the paths of its input and output.
type trial struct {
	job
	in, files, out string // the input folder, a glob of its files, and the output folder
	table          string // the file that a lookup reads
	env            []string
}

// expand puts the trial's paths in place of 'IN' and TABLE.
func (t trial) expand(text string) string {
	return strings.NewReplacer("'IN'", "'"+t.files+"'", "TABLE", t.table).Replace(text)
}

// repeat times several runs of a process. For each it empties the output folder, starts
// the command that newCommand returns, and stops the clock when await returns.
func (b *bench) repeat(t trial, newCommand func() *exec.Cmd, await func(*exec.Cmd, *processLog) error) (result timing, err error) {
	var spent time.Duration
	for range b.runs + 1 {
		if err := errors.Join(os.RemoveAll(t.out), os.MkdirAll(t.out, 0o755)); err != nil {
			return result, err
		}
		command, logged := newCommand(), newProcessLog()
		command.Stderr, command.Env = logged, append(os.Environ(), t.env...)
		quiesce()
		began := time.Now()
		if err = command.Start(); err == nil {
			err = await(command, logged)
		}
		if err != nil {
			return result, fmt.Errorf("%s: %w\n%s", command, err, logged)
		}
		result.Seconds = append(result.Seconds, time.Since(began).Seconds())
		result.PeakKiB = max(result.PeakKiB, peakKiB(command.ProcessState))
		spent += time.Since(began)
		if result.ran() && spent > enoughSeconds*time.Second {
			break
		}
	}
	return result, nil
}

func untilExit(command *exec.Cmd, _ *processLog) error { return command.Wait() }

// piped wraps the command of a job on standard input, so that it reads a pipe from cat and
// writes to a file. It returns any other command unchanged.
func (t trial) piped(command *exec.Cmd) *exec.Cmd {
	if !t.stdin {
		return command
	}
	script := fmt.Sprintf(`cat %s | "$@" > %s/part%s`, t.files, t.out, t.extension())
	return exec.Command("sh", slices.Concat([]string{"-c", script, "sh"}, command.Args)...)
}

// streamerFlags returns the arguments that replay and run have in common.
func (t trial) streamerFlags() (flags []string) {
	for _, flag := range t.flags {
		flags = append(flags, t.expand(flag))
	}
	format, compressed := strings.CutSuffix(t.extension()[1:], ".zst")
	flags = append(flags, "--output-format", strings.Replace(format, "txt", "lines", 1))
	if t.stdin {
		return append(flags, "--format", "csv", "-")
	}
	if compressed {
		flags = append(flags, "--compress", "zstd")
	}
	if t.partitionBy != "" {
		flags = append(flags, "--partition-by", t.partitionBy)
	}
	for _, folder := range t.folders() {
		flags = append(flags, "-o", folder)
	}
	return append(flags, t.in)
}

// folders returns streamer's output folders.
func (t trial) folders() (folders []string) {
	for i := range max(t.outputs, 1) {
		folders = append(folders, filepath.Join(t.out, strconv.Itoa(i))+"/")
	}
	return folders
}

func (b *bench) replay(t trial) (timing, error) {
	return b.repeat(t, func() *exec.Cmd {
		return t.piped(exec.Command(b.binary, append([]string{"replay"}, t.streamerFlags()...)...))
	}, untilExit)
}

// library times the job as a Go program, that of bench/library.
func (b *bench) library(t trial) (timing, error) {
	if t.task == "" {
		return timing{}, nil
	}
	places := append([]string{t.in}, t.folders()...)
	if t.stdin {
		places = []string{"-", "-"}
	}
	args := append([]string{"-with", t.expand(t.argument), t.task}, places...)
	if strings.HasSuffix(t.output, ".zst") {
		args = slices.Insert(args, 0, "-zstd")
	}
	return b.repeat(t, func() *exec.Cmd { return t.piped(exec.Command(filepath.Join(b.dir, "library"), args...)) }, untilExit)
}

// portable times replay without its AVX2 code, as it runs on other processors.
func (b *bench) portable(t trial) (timing, error) {
	if t.spark == "" {
		return timing{}, nil // only the local main jobs, which Spark runs too, have this column
	}
	t.env = append(slices.Clone(t.env), "GODEBUG=cpu.avx2=off")
	return b.replay(t)
}

func (b *bench) duckDB(t trial) (timing, error) {
	if t.sql == "" {
		return timing{}, nil
	}
	target, options := t.out+"/part"+t.extension(), map[string]string{
		".csv": "FORMAT csv", ".csv.zst": "FORMAT csv, COMPRESSION zstd", ".jsonl": "FORMAT json", ".parquet": "FORMAT parquet",
		".txt": `FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER E'\x01'`,
	}[t.extension()]
	if t.partitionBy != "" {
		target, options = t.out+"/0", options+", PARTITION_BY "+t.partitionBy
	}
	reader := t
	if t.stdin {
		reader.files, target = "/dev/stdin", "/dev/stdout"
	}
	statement := fmt.Sprintf("COPY (%s) TO '%s' (%s)", reader.expand(t.sql), target, options)
	return b.repeat(t, func() *exec.Cmd { return t.piped(exec.Command(b.duckdb, "-c", sqlSettings+statement)) }, untilExit)
}

func (b *bench) polars(t trial) (timing, error) {
	return b.python(t, b.polarsPython, "polars", t.polars)
}
func (b *bench) spark(t trial) (timing, error) { return b.python(t, b.sparkPython, "spark", t.spark) }

// python runs a job through peer.py. The script does the timing, so that the peer's start-up
// does not count.
func (b *bench) python(t trial, interpreter, engine, code string) (result timing, err error) {
	if code == "" {
		return result, nil
	}
	request, err := json.Marshal(struct {
		Engine, Code, In, Out, Extension, PartitionBy string
		Runs, Outputs, EnoughSeconds                  int
	}{engine, t.expand(code), t.files, t.out, t.extension(), t.partitionBy, b.runs + 1, max(t.outputs, 1), enoughSeconds})
	if err != nil {
		return result, err
	}
	command := exec.Command(interpreter, "-c", peerScript, string(request))
	command.Env = slices.Concat(os.Environ(), t.env, []string{"SPARK_LOCAL_IP=127.0.0.1"})
	quiesce()
	answer, err := output(command)
	if err != nil {
		return result, err
	}
	return result, json.NewDecoder(strings.NewReader(answer[strings.LastIndexByte(answer, '\n')+1:])).Decode(&result)
}

// output runs a command and returns its standard output. An error has the end of its standard error.
func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	answer, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command.Path, err, stderr.Bytes()[max(stderr.Len()-2000, 0):])
	}
	return strings.TrimSpace(string(answer)), nil
}

const sqlSettings = "SET autoinstall_known_extensions = false; "

func (b *bench) query(sql string) (string, error) {
	return output(exec.Command(b.duckdb, "-csv", "-noheader", "-c", sqlSettings+sql))
}

// digest returns the count and a hash of an output's records, whatever their order. With
// runningTotals, an aggregate has written each group many times, and only the last counts.
func (b *bench) digest(t trial, runningTotals bool) (string, error) {
	extension := strings.Replace(t.extension(), ".jsonl", ".json*", 1) // Spark's files end in .json
	reader := cmp.Or(map[string]string{".jsonl": "read_ndjson('IN')", ".parquet": "read_parquet('IN')", ".txt": sqlLines}[t.output],
		`read_csv('IN', header=true, all_varchar=true, delim=',', quote='"', escape='"')`)
	if at := slices.Index(t.flags, "--group-by"); runningTotals && at >= 0 && !slices.Contains(t.flags, "--window") {
		reader = fmt.Sprintf("(FROM %s QUALIFY n::BIGINT = max(n::BIGINT) OVER (PARTITION BY %s))", reader, t.flags[at+1])
	}
	t.files = t.out + "/**/[!._]*" + extension
	columns, sums := cmp.Or(t.compared, "*"), ""
	for i, column := range t.approximate { // the weights tie each value to its record
		columns += fmt.Sprintf(", TRY_CAST(%s AS DOUBLE) AS approximate_%d", column, i)
		sums += fmt.Sprintf(", count(approximate_%d), printf('%%.6e', fsum(approximate_%[1]d * (r %% 97 + 1)))", i)
	}
	return b.query(fmt.Sprintf("SELECT count(*), sum(r)%s FROM (SELECT *, hash(concat_ws('|', *COLUMNS(lambda c: c NOT LIKE 'approximate%%'))) AS r FROM (SELECT %s FROM %s))",
		sums, columns, t.expand(reader)))
}
