package record_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func localeIn(t *testing.T, name string) record.Locale {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return record.Locale{Zone: zone}
}

func TestADateIsTheSameDayInEveryZone(t *testing.T) {
	// São Paulo, Havana and Beirut skip midnight when their clocks go forward.
	for _, name := range []string{"UTC", "America/New_York", "Asia/Tokyo", "America/Sao_Paulo", "America/Havana", "Asia/Beirut"} {
		locale := localeIn(t, name)
		for _, first := range []int64{-400, 17_500} {
			for days := first; days < first+800; days++ {
				date := record.NewDate(days)
				start, cell := locale.Time(date), record.NewCell(date.String(), 0)
				expect.Equal(t, start.Time().In(locale.Zone).Format(time.DateOnly), date.String())
				expect.Equal(t, locale.Time(cell), start)
				for _, v := range []record.Value{date, start, cell} {
					expect.Equal(t, locale.Date(v), date)
				}
			}
		}
	}
}

func TestATimeOfDayIsNotADate(t *testing.T) {
	locale := localeIn(t, "America/New_York")
	for _, text := range []string{"2024-05-01 04:00", "2024-05-01T10:00:00Z", "2024-05-01T00:00:00.000000001Z", "soon"} {
		expect.Equal(t, locale.Date(record.NewCell(text, 0)).Kind(), record.Bad)
	}
	expect.Equal(t, locale.Date(record.NewCell("", 0)).IsNull(), true)
}

func TestAWallClockTimeIsPlacedInTheZone(t *testing.T) {
	locale := localeIn(t, "America/New_York")
	for shown, want := range map[string]string{
		"2024-05-01T10:00:00":           "2024-05-01T14:00:00Z",
		"1969-12-31T23:59:58.5":         "1970-01-01T04:59:58.5Z",
		"2024-03-10T02:30:00":           "2024-03-10T07:30:00Z", // skipped by the clocks
		"2024-01-01T10:00:00.12345678":  "2024-01-01T15:00:00.12345678Z",
		"2024-01-01T10:00:00.000000001": "2024-01-01T15:00:00.000000001Z",
	} {
		clock := record.NewWallClock(record.Locale{}.Time(record.NewText(shown, 0)).Micros()).WithText(shown)
		expect.Equal(t, locale.Time(clock).String(), want)
	}
}

func TestZonelessTimesSortAsInstantsAndKeepTheirForm(t *testing.T) {
	locale, a := localeIn(t, "America/New_York"), new(record.Arena)
	before := locale.SortValue(a, record.NewCell("2024-05-01T03:00:00Z", 0))
	for want, v := range map[string]record.Value{"2024-05-01": record.NewDate(19844), "2024-05-01T01:00:00": record.NewWallClock(1714525200e6)} {
		sorted := locale.SortValue(a, v)
		expect.Equal(t, record.CompareSortValues(before, sorted), -1)
		stored := varint.NewReader(string(sorted.AppendStored(nil)))
		expect.Equal(t, record.ReadValue(&stored).Original().String(), want)
		expect.Equal(t, record.Locale{}.Time(v).WithZoneOf(v.Traits()), v)
	}
}
