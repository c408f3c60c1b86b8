package e2e

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

// A lake is a place for tables of one format, with the engines that can reach it.
type lake struct {
	*workdir
	engines []*tabletest.Engine
	// root is the folder or bucket of Delta tables, and catalog the URL for Iceberg ones.
	root, catalog string
	engineEnv     []string
	// lossy has the replies to some of the command's commits lost.
	lossy       atomic.Bool
	commits     atomic.Int64
	lostReplies atomic.Int64
}

// The kinds of lake.
const deltaDir, deltaMinIO, icebergDir, icebergSeaweedFS = "Delta in a directory", "Delta in MinIO", "Iceberg in a directory", "Iceberg in SeaweedFS"

func inLakes(t *testing.T, test func(*testing.T, *lake), kinds ...string) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) { test(t, newLake(t, kind)) })
	}
}

func newLake(t *testing.T, kind string) *lake {
	l := &lake{workdir: newWorkdir(t), engines: []*tabletest.Engine{tabletest.Python(t)}}
	if kind != deltaMinIO && tabletest.HasSpark() { // Spark's Delta runtime comes without a client of S3
		l.engines = append(l.engines, tabletest.Spark(t))
	}
	switch kind {
	case deltaDir:
		l.root = l.path("lake")
	case deltaMinIO:
		server := s3test.MinIO(t)
		l.root, l.engineEnv = server.Bucket(), server.Env()
		l.env = append(append(l.env, server.Env()...), "AWS_ENDPOINT_URL_S3="+l.proxy(server.Endpoint, http.MethodPut, "/_delta_log/"))
	case icebergDir:
		l.catalog = tabletest.NewCatalog(t, "file://"+l.path("lake")).URL
	case icebergSeaweedFS:
		var server *s3test.Server
		server, l.catalog = s3test.SeaweedFSCatalog(t)
		l.catalog = oneRequestAtATime(t, l.catalog)
		l.engineEnv, l.env = server.Env(), append(l.env, server.Env()...)
	}
	if l.catalog != "" {
		l.env = append(l.env, "ICEBERG_CATALOG="+l.proxy(l.catalog, http.MethodPost, "/tables"))
	}
	return l
}

// oneRequestAtATime makes the commits of SeaweedFS 4.18 atomic. By itself it can accept
// two on the same base, and lose the first.
func oneRequestAtATime(t *testing.T, catalog string) string {
	var turn sync.Mutex
	return tabletest.Proxy(t, catalog, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		turn.Lock()
		defer turn.Unlock()
		// The server goes on with a request whose client was killed, so its turn lasts until the reply.
		ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// proxy stands before the server that takes commits, which have a method and a part of a path.
func (l *lake) proxy(server, method, path string) string {
	return tabletest.Proxy(l.t, server, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == method && strings.Contains(r.URL.Path, path) && l.lossy.Load() && l.commits.Add(1)%3 == 1 {
			l.lostReplies.Add(1)
			tabletest.LoseReply(r, next)
		}
		next.ServeHTTP(w, r)
	})
}

func (l *lake) table(name string) tabletest.Table {
	if l.catalog != "" {
		return tabletest.Table{Name: "db." + name, Catalog: l.catalog, Env: l.engineEnv}
	}
	return tabletest.Table{Name: l.url(name), Env: l.engineEnv}
}

func (l *lake) url(name string) string {
	if l.catalog != "" {
		return "iceberg://db/" + name
	}
	return l.root + "/" + name
}

// to returns a command line, which is split at spaces, with a table as its output.
func (l *lake) to(name, line string, more ...string) []string {
	args := append(append(strings.Fields(line), more...), "-o", l.url(name))
	if l.catalog == "" {
		return append(args, "--output-format", "delta")
	}
	return args
}

// pick returns the code for the lake's format.
func (l *lake) pick(delta, iceberg string) string {
	if l.catalog == "" {
		return delta
	}
	return iceberg
}

// holds checks a table's rows with each engine, and with the command.
func (l *lake) holds(name string, want []string, columns ...string) {
	l.t.Helper()
	want = slices.Sorted(slices.Values(want))
	for i, engine := range l.engines {
		equalLines(l.t, fmt.Sprint("the table as read by engine ", i), engine.Rows(l.table(name), columns...), want)
	}
	equalLines(l.t, "the table as read by the command", l.read(name, "--select", strings.Join(columns, ",")), want)
}

// read returns a table's rows as the command reads them, sorted.
func (l *lake) read(name string, more ...string) []string {
	l.t.Helper()
	return slices.Sorted(slices.Values(l.run(append([]string{"replay", l.url(name), "--output-format", "jsonl"}, more...)...).stdout.lines()))
}

// compactions returns how many of a table's versions the first engine takes for compactions.
func (l *lake) compactions(name string) int {
	return len(l.engines[0].Run(l.table(name), l.pick(
		`result = [1 for version in table().history() if version["operation"] == "OPTIMIZE"]`,
		`result = [1 for snapshot in table().snapshots() if snapshot.summary.operation.value == "replace"]`)))
}

// storm delivers files to a daemon that is killed again and again, and whose replies get lost.
// Meanwhile the engines append rows, which it returns. The daemon has read all when it ends.
func (l *lake) storm(args []string, files []string, foreign func(i int) string) (appended []string) {
	l.write("in/000.jsonl", files[0])
	l.run(append([]string{"replay"}, args...)...)
	var others sync.WaitGroup
	for e, engine := range l.engines {
		rows := make([]string, 6)
		for i := range rows {
			rows[i] = foreign(e*len(rows) + i)
		}
		appended = append(appended, rows...)
		engine.Rows(l.table("t")) // it takes a while to start
		others.Go(func() {
			for _, row := range rows {
				engine.Append(l.table("t"), row)
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	defer others.Wait()
	l.lossy.Store(true)
	random := rand.New(rand.NewPCG(1, 2))
	for next := 1; next < len(files); {
		p := l.start(append([]string{"run", "--roll-interval", "1ms"}, args...)...)
		p.logs("watching")
		for range min(4, len(files)-next) {
			l.write(fmt.Sprintf("in/%03d.jsonl", next), files[next])
			next++
			time.Sleep(time.Duration(random.IntN(120)) * time.Millisecond)
		}
		p.kill()
	}
	// However slow the machine is, these make enough files for a compaction.
	for i := range 12 {
		l.write(fmt.Sprintf("in/last%d.jsonl", i), foreign(100+i)+"\n")
		appended = append(appended, foreign(100+i))
		l.run(append([]string{"replay"}, args...)...)
	}
	if l.root != l.path("lake") && l.lostReplies.Load() == 0 {
		l.t.Error("no reply was lost")
	}
	return appended
}

func TestEnginesSeeEachRecordOnceAfterKillsAndLostReplies(t *testing.T) {
	inLakes(t, func(t *testing.T, l *lake) {
		row := func(id int) string { return fmt.Sprintf(`{"id":%d,"part":"p%d"}`, id, max(id, 0)%2) }
		var files, want []string
		for f := range 41 {
			for i := range 200 {
				want = append(want, row(f*200+i))
			}
			files = append(files, strings.Join(want[f*200:], "\n")+"\n")
		}
		want = append(want, l.storm(l.to("t", "in/ --state state --partition-by part"), files, func(i int) string { return row(-1 - i) })...)
		l.holds("t", want, "id", "part")
		if l.compactions("t") == 0 {
			t.Error("nothing was compacted")
		}

		l.write("in/more.jsonl", row(1e6)+"\n")
		l.run(l.to("t", "replay in/ --state state --partition-by part --keep-versions 0s")...)
		l.holds("t", append(want, row(1e6)), "id", "part")
	}, deltaDir, deltaMinIO, icebergDir, icebergSeaweedFS)
}

func TestEnginesSeeEachKeyOnceAfterKillsAndLostReplies(t *testing.T) {
	inLakes(t, func(_ *testing.T, l *lake) {
		type change struct {
			id, lsn int
			op      string
		}
		text := func(c change) string {
			return fmt.Sprintf(`{"id":%d,"lsn":%d,"op":%q,"part":"p%d"}`, c.id, c.lsn, c.op, c.lsn%3)
		}
		random, newest, files := rand.New(rand.NewPCG(3, 4)), map[int]change{}, make([]string, 33)
		for i, lsn := range random.Perm(100 * len(files)) {
			c := change{random.IntN(500), lsn + 1, []string{"u", "u", "d"}[random.IntN(3)]}
			files[i/100] += text(c) + "\n"
			newest[c.id] = slices.MaxFunc([]change{c, newest[c.id]}, func(a, b change) int { return cmp.Compare(a.lsn, b.lsn) })
		}
		args := l.to("t", "in/ --state state --types lsn:int --partition-by part --key id --order-by lsn --delete-when", `op == "d"`)
		want := l.storm(args, files, func(i int) string { return text(change{-1 - i, 1, "c"}) })
		for c := range maps.Values(newest) {
			if c.op != "d" {
				want = append(want, text(c))
			}
		}
		l.holds("t", want, "id", "lsn", "op", "part")
	}, deltaDir, deltaMinIO, icebergDir, icebergSeaweedFS)
}

func TestEnginesReadEveryTypeAndNewColumns(t *testing.T) {
	inLakes(t, func(t *testing.T, l *lake) {
		const types = "id:int,f:float,d:decimal(20,2),b:bool,day:date,at:time,tags:list<text>,m:map<int>,user:struct<name:text,seen:list<struct<n:int>>>"
		l.write("1.jsonl", `{"id":1,"f":-0.5,"d":-12.5,"b":true,"day":"1969-12-31","at":"2024-03-01T10:00:00.000001Z","a b":"x/y=%é","tags":["a",null],"m":{"k":1},"user":{"name":"n","seen":[{"n":1}]}}`+"\n")
		l.write("2.jsonl", `{"id":2,"user":{"name":"o","seen":[],"city":"c"},"extra":"e"}`+"\n")
		l.run(l.to("t", "replay 1.jsonl", "--types", types, "--partition-by", "day,a b,b,d,at")...)
		l.run(l.to("t", "replay 2.jsonl")...)
		for _, engine := range l.engines {
			equalLines(t, "the rows", engine.Rows(l.table("t"), "id", "f", "d", "b", "day", "at", "a b", "tags", "m", "user", "extra"), []string{
				`{"id":1,"f":-0.5,"d":"-12.50","b":true,"day":"1969-12-31","at":"2024-03-01T10:00:00.000001+00:00","a b":"x/y=%é","tags":["a",null],"m":{"k":1},"user":{"name":"n","seen":[{"n":1}],"city":null},"extra":null}`,
				`{"id":2,"f":null,"d":null,"b":null,"day":null,"at":null,"a b":null,"tags":null,"m":null,"user":{"name":"o","seen":[],"city":"c"},"extra":"e"}`,
			})
		}
	}, icebergDir)
}

func TestEnginesFindRowsByTheirTransformsAndStatistics(t *testing.T) {
	inLakes(t, func(t *testing.T, l *lake) {
		l.engines[0].Run(l.table("t"), `
from pyiceberg import transforms
engine.catalog.create_namespace("db")
columns = [pa.field("id", pa.int32(), nullable=False), ("at", pa.timestamp("us")), ("name", pa.string()), ("price", pa.decimal128(9, 2)), ("x", pa.float32())]
with engine.catalog.create_table(name, pa.schema(columns)).update_spec() as spec:
    spec.add_field("id", transforms.BucketTransform(4))
    spec.add_field("at", transforms.DayTransform())
    spec.add_field("name", transforms.TruncateTransform(2))
`)
		rows := []byte("id,at,name,price,x\n")
		for i := range 20 {
			rows = fmt.Appendf(rows, "%d,1969-12-31 %02d:30:00,é%dz,%d.5,0.%d\n%d,1970-01-01 00:00:00,,,\n", i, i, i, i-10, i, 100+i)
		}
		l.write("in.csv", string(rows))
		l.run(l.to("t", "replay in.csv")...)
		for condition, want := range map[string]int{
			"id = 7": 1, "id = 113": 1, "at < '1970-01-01T00:00:00'": 20, "at = '1969-12-31T05:30:00'": 1, "name = 'é13z'": 1, "name = ''": 20,
			"price < 0.00": 10, "price = -9.50": 1, "price = -10.50": 1, "x > 0.85": 1,
		} {
			for i, engine := range l.engines {
				count := []string{`table().scan(row_filter=%q).to_arrow().num_rows`, `table().where(%q).count()`}[i]
				equalLines(t, condition, engine.Run(l.table("t"), "result = ["+fmt.Sprintf(count, condition)+"]"), []string{fmt.Sprint(want)})
			}
		}
	}, icebergDir)
}

func TestEnginesReadWhatAClusterWrites(t *testing.T) {
	inLakes(t, func(t *testing.T, l *lake) {
		l.lossy.Store(true)
		l.write("in/.keep", "")
		args := l.to("t", "run in/ --name t --roll-interval 1ms --cluster", natstest.Start(t).URL)
		workers := []*process{l.start(args...), l.start(args...)}
		var want []string
		for i := range 12 {
			want = append(want, fmt.Sprintf(`{"id":%d}`, i))
			l.write(fmt.Sprintf("in/%d.jsonl", i), want[i]+"\n")
			time.Sleep(50 * time.Millisecond)
		}
		workers[0].await("the rows", func() bool {
			reader := l.start("replay", l.url("t"), "--output-format", "jsonl")
			<-reader.ended
			time.Sleep(100 * time.Millisecond)
			return len(reader.stdout.lines()) >= len(want)
		})
		for _, worker := range workers {
			worker.kill()
		}
		l.holds("t", want, "id")
	}, icebergDir)
}
