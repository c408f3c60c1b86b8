// Package tabletest lets tests read and write Delta Lake and Iceberg tables with other
// engines, and gives them Iceberg REST catalogs.
package tabletest

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

//go:embed engine.py
var engineScript string

// A Table says where a table is.
type Table struct {
	// Name is a Delta table's folder or s3:// URL, or an Iceberg table's NAMESPACE.TABLE.
	Name string
	// Catalog is the URL of an Iceberg table's catalog.
	Catalog, Warehouse string
	// Env holds the AWS_* variables by which a table in S3 is reached, as s3test.Server.Env gives them.
	Env []string
}

// An Engine is a running program that works on tables. Its methods may be called
// concurrently, and take turns.
type Engine struct {
	t       testing.TB
	log     string
	mu      sync.Mutex
	request *json.Encoder
	reply   *json.Decoder
}

// Python starts deltalake and pyiceberg, or skips the test. They are looked for in the
// virtual environment that STREAMER_TABLES_VENV names, or else in the one that .ci/run makes.
func Python(t testing.TB) *Engine {
	t.Helper()
	cache, _ := os.UserCacheDir()
	return start(t, "python", cmp.Or(os.Getenv("STREAMER_TABLES_VENV"), filepath.Join(cache, "streamer-tables")))
}

// Spark starts Spark, or skips the test unless STREAMER_SPARK_VENV names a virtual
// environment that .ci/install-spark has made.
func Spark(t testing.TB) *Engine {
	t.Helper()
	if !HasSpark() {
		t.Skip(sparkVariable + " is not set")
	}
	return start(t, "spark", os.Getenv(sparkVariable))
}

const sparkVariable = "STREAMER_SPARK_VENV"

// HasSpark reports whether Spark would start.
func HasSpark() bool { return os.Getenv(sparkVariable) != "" }

func start(t testing.TB, engine, venv string) *Engine {
	t.Helper()
	python := filepath.Join(venv, "bin", "python")
	if _, err := os.Stat(python); err != nil {
		t.Skipf("%s is not installed", python)
	}
	dir := t.TempDir()
	e := &Engine{t: t, log: filepath.Join(dir, "engine.log")}
	log, err := os.Create(e.log)
	must(t, err)
	defer log.Close()
	command := exec.Command(python, "-c", engineScript, engine)
	command.Dir, command.Stderr = dir, log
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "TZ=UTC", "LANG=C.UTF-8", "PYSPARK_PYTHON=" + python,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=us-east-1", "SPARK_LOCAL_IP=127.0.0.1",
	}
	requests, err := command.StdinPipe()
	must(t, err)
	replies, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() {
		_ = requests.Close()
		_ = command.Wait()
	})
	e.request, e.reply = json.NewEncoder(requests), json.NewDecoder(bufio.NewReader(replies))
	return e
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Rows returns a table's rows as compact JSON objects, sorted as text. With columns it
// returns only those. Times are in ISO 8601, decimals are strings, and bytes are hexadecimal.
func (e *Engine) Rows(table Table, columns ...string) []string {
	e.t.Helper()
	list, _ := json.Marshal(columns)
	rows := e.Run(table, "result = rows("+string(list)+")")
	slices.Sort(rows)
	return rows
}

// Append adds rows, given as JSON objects, in one commit. It tries again after a conflict,
// and makes the table if there is none.
func (e *Engine) Append(table Table, rows ...string) {
	e.t.Helper()
	list, _ := json.Marshal(rows)
	e.Run(table, "append("+string(list)+")")
}

// Run executes Python, and returns the texts that it leaves in the list "result". The
// names that it may use are those of scope in engine.py. A failure marks the test as failed.
func (e *Engine) Run(table Table, code string) []string {
	e.t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	var reply struct {
		Result []string
		Error  string
	}
	request := struct {
		Table
		Code string
	}{table, code}
	if err := cmp.Or(e.request.Encode(request), e.reply.Decode(&reply)); err != nil {
		said, _ := os.ReadFile(e.log)
		e.t.Errorf("the engine has stopped: %v\n%s", err, said)
	} else if reply.Error != "" {
		e.t.Errorf("%.200s\n%s", code, reply.Error)
	}
	return reply.Result
}
