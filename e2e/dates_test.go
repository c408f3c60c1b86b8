package e2e

import (
	"os/exec"
	"testing"
)

// The file has the dates d from April 30 to May 2, and 10:00 on each as local_ts.
func TestDatesAndWallClockTimesAreTheSameInEveryZone(t *testing.T) {
	for want, steps := range map[string][]string{
		"d,day,hour\n2024-05-01,1,10\n2024-05-02,2,10\n": {"--where", `d >= "2024-05-01" and d <= "2024-05-02"`, "--select", "d, day = day(d), hour = hour(local_ts)"},
		"s,shown\n36000,2024-05-02\n":                    {"--where", `local_ts == "2024-05-02 10:00"`, "--select", `s = local_ts - d, shown = format_time(d, "%F", "Pacific/Honolulu")`},
		"hour\n11\n":                                     {"--where", `d in ["2024-05-01"]`, "--select", "hour = hour(local_ts + 3600)"},
		"d,last\n2024-05-02,2024-05-02T10:00:00\n":       {"--group-by", "d", "--agg", "last = max(local_ts)", "--sort", "-d", "--limit", "1"},
		"start,n\n2024-04-30 00:00:00,1\n":               {"--window", "1d", "--time", "d", "--agg", "n = sum(amount)", "--select", `start = format_time(window_start, "%F %T"), n`, "--limit", "1"},
	} {
		for _, zone := range []string{"UTC", "America/New_York", "Asia/Tokyo"} {
			command := exec.Command(binary, "replay", "../internal/format/parquet/testdata/dates.parquet", "--timezone", zone, "--output-format", "csv")
			command.Args = append(command.Args, steps...)
			if got, err := command.Output(); err != nil || string(got) != want {
				t.Errorf("%s in %s: got %q, %v", steps, zone, got, err)
			}
		}
	}
}
