// Package tabletest lets tests read and write Delta Lake and Iceberg tables with other
// engines, and gives them Iceberg REST catalogs.
package tabletest

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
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
	t testing.TB
	*program
}

type program struct {
	log     string
	mu      sync.Mutex
	request *json.Encoder
	reply   *json.Decoder
	stop    func()
}

// Python starts deltalake and pyiceberg, or skips the test. They are looked for in the
// virtual environment that STREAMER_TABLES_VENV names, or else in the one that .ci/run makes.
func Python(t testing.TB) *Engine {
	t.Helper()
	cache, _ := os.UserCacheDir()
	venv := cmp.Or(os.Getenv("STREAMER_TABLES_VENV"), filepath.Join(cache, "streamer-tables"))
	if _, err := os.Stat(venv); err != nil {
		t.Skipf("deltalake and pyiceberg are not installed: %v", err)
	}
	p, err := start("python", venv)
	expect.NoError(t, err)
	t.Cleanup(p.stop)
	return &Engine{t, p}
}

// Spark starts Spark, or skips the test unless STREAMER_SPARK_VENV names a virtual
// environment that .ci/install-spark has made.
func Spark(t testing.TB) *Engine {
	t.Helper()
	if !HasSpark() {
		t.Skip(sparkVariable + " is not set")
	}
	p, err := sharedSpark()
	expect.NoError(t, err)
	return &Engine{t, p}
}

// sharedSpark serves all tests, since it is slow to start. It ends with their process.
var sharedSpark = sync.OnceValues(func() (*program, error) { return start("spark", os.Getenv(sparkVariable)) })

const sparkVariable = "STREAMER_SPARK_VENV"

// HasSpark reports whether Spark would start.
func HasSpark() bool { return os.Getenv(sparkVariable) != "" }

// start runs engine.py in a temporary folder, which that removes when its input ends.
func start(engine, venv string) (*program, error) {
	dir, err := os.MkdirTemp("", "tabletest-")
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "engine.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	python := filepath.Join(venv, "bin", "python")
	command := exec.Command(python, "-c", engineScript, engine, dir)
	command.Dir, command.Stderr = dir, log
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "TZ=UTC", "LANG=C.UTF-8", "PYSPARK_PYTHON=" + python,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=us-east-1", "SPARK_LOCAL_IP=127.0.0.1", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1",
	}
	requests, inErr := command.StdinPipe()
	replies, outErr := command.StdoutPipe()
	return &program{log: log.Name(), request: json.NewEncoder(requests), reply: json.NewDecoder(replies), stop: func() {
		_ = requests.Close()
		_ = command.Wait()
	}}, cmp.Or(inErr, outErr, command.Start())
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
// and, except in Spark with Iceberg, makes the table if there is none.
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
