package discover

import "testing"

func TestOriginal(t *testing.T) {
	for name, want := range map[string]string{
		"app.log": "app.log", "app.log.1": "app.log", "app.log.12.gz": "app.log", "app.1.log": "app.log", "syslog.2.zst": "syslog",
		"app.log-20240507": "app.log", "app.log.2024-05-07.gz": "app.log", "app-2024-05-07T10-00-00.000.log": "app.log",
		"0.log.20240507-101500": "0.log", "app.log-1715076000": "app.log", "part-00001.csv": "part-00001.csv", "a.csv.gz": "a.csv",
		"app.log.old": "app.log", "app.log.1.old": "app.log", "syslog.bak.gz": "syslog", "app.old.log": "app.log", "app.log-may": "app.log",
		"folder.csv": "folder.csv", "part-0.snappy.parquet": "part-0.snappy.parquet",
	} {
		if got := Original("/var/" + name); got != "/var/"+want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
