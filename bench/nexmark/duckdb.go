package nexmark

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
)

// views returns the statements that declare the events below dir to DuckDB.
func views(dir string) string {
	var statements strings.Builder
	statements.WriteString("SET autoinstall_known_extensions = false;")
	asStruct := strings.NewReplacer(" BIGINT", ": 'BIGINT'", " STRING", ": 'VARCHAR'", " TIME", ": 'TIMESTAMP'")
	for _, kind := range Kinds {
		fmt.Fprintf(&statements, "CREATE VIEW %s AS FROM read_ndjson('%s/%[1]s/*.jsonl', columns = {%[3]s});", kind, dir, asStruct.Replace(columns[kind]))
	}
	return statements.String() + fmt.Sprintf("CREATE VIEW side AS FROM read_csv('%s/side.csv', auto_detect = false, header = true, columns = {key: 'BIGINT', value: 'VARCHAR'});", dir)
}

// Copy returns the statements with which DuckDB writes the answer as JSON Lines into a folder.
func (q Query) Copy(dir, out string) string {
	if q.OwnOutput {
		// Its JSON writer has no partitions, so the records are written as lines of text.
		return views(dir) + fmt.Sprintf("COPY (SELECT to_json(struct_pack(*COLUMNS(* EXCLUDE (dt, hm)))), dt, hm FROM (%s)) TO '%s' "+
			"(FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER E'\\x01', PARTITION_BY (dt, hm))", q.SQL, out)
	}
	return views(dir) + fmt.Sprintf("COPY (%s) TO '%s/part.jsonl' (FORMAT json)", q.SQL, out)
}

// Check compares what was last written for each key, in a folder of JSON Lines, with DuckDB's answer
// for the events below dir. duckdb is its command. Check returns the number of rows of the answer.
func (q Query) Check(duckdb, dir, out string) (rows int, err error) {
	newest := ""
	if q.Key != "" {
		newest = fmt.Sprintf("QUALIFY row_number() OVER (PARTITION BY %s ORDER BY rowid DESC) = 1", q.Key)
	}
	compared := cmp.Or(q.Compared, "FROM results")
	script := views(dir) + fmt.Sprintf(`
		CREATE TABLE answer AS %s;
		CREATE TABLE written AS FROM answer LIMIT 0;
		INSERT INTO written BY NAME SELECT COLUMNS(lambda c: c <> '_revision') FROM read_ndjson('%s/**/part*', hive_types_autocast = false, timestampformat = 'none', dateformat = 'none');
		CREATE VIEW want AS WITH results AS (FROM answer) %s;
		CREATE TABLE got AS WITH results AS (FROM written %s) %[3]s;
		SELECT count(*) FROM answer;
		SELECT 'missing', * FROM (FROM want EXCEPT ALL FROM got) LIMIT 3;
		SELECT 'surplus', * FROM (FROM got EXCEPT ALL FROM want) LIMIT 3;`, q.SQL, out, compared, newest)
	printed, err := exec.Command(duckdb, "-csv", "-noheader", "-c", script).CombinedOutput()
	count, differences, _ := strings.Cut(strings.TrimSpace(string(printed)), "\n")
	if _, countErr := fmt.Sscan(count, &rows); err != nil || countErr != nil {
		return 0, fmt.Errorf("%s: DuckDB: %w\n%s", q.Name, cmp.Or(err, countErr), printed)
	}
	if differences != "" || rows == 0 {
		return rows, fmt.Errorf("%s differs from DuckDB's %d rows:\n%s", q.Name, rows, differences)
	}
	return rows, nil
}
