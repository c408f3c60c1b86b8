//go:build unix

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/storetest"
)

// sparkCopies reads each of streamer's outputs, and writes it again as partitioned files.
const sparkCopies = `
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1").getOrCreate()
for format, options in {"csv": {"compression": "gzip"}, "json": {}, "parquet": {}}.items():
    rows = spark.read.option("header", True).format(format).load("/data/ours-" + format)
    rows.write.options(header=True, **options).partitionBy("shop").format(format).save("/data/theirs-" + format)
`

func TestSparkAndStreamerReadEachOthersFilesOnHDFS(t *testing.T) {
	t.Parallel()
	python, err := exec.Command("python3", "-c", "import pyspark, sys; print(sys.executable)").Output()
	if err != nil {
		t.Skip("python3 lacks pyspark")
	}
	w, cluster := newWorkdir(t), storetest.HDFS(t)
	w.env = slices.Concat(w.env, cluster.Env, []string{"SPARK_LOCAL_IP=127.0.0.1"})
	want := []string{"id,shop,note"}
	for id := range 5000 {
		want = append(want, fmt.Sprintf(`%d,s%d,"größe %d, large"`, id+1, id%3, id))
	}
	w.write("in.csv", strings.Join(want, "\n")+"\n")
	// An output with state has a hidden folder, and one without has a manifest.
	w.run("replay", "in.csv", "-o", "hdfs:///data/ours-csv/", "--state", "state")
	w.run("replay", "in.csv", "-o", "hdfs:///data/ours-json/", "--output-format", "jsonl", "--compress", "gzip")
	w.run("replay", "in.csv", "-o", "hdfs:///data/ours-parquet/", "--output-format", "parquet", "--partition-by", "shop")
	spark := w.startProgram(strings.TrimSpace(string(python)), "-c", sparkCopies)
	<-spark.ended
	spark.exits(0)
	for _, format := range []string{"csv", "json", "parquet"} {
		got := w.run("replay", "hdfs:///data/theirs-"+format, "--select", "id, shop, note", "--output-format", "csv")
		equalLines(t, format, slices.Sorted(slices.Values(got.stdout.lines())), slices.Sorted(slices.Values(want)))
	}
}
