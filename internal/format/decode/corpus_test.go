package decode_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

// publicFiles returns the public test data, which is kept beside the repository.
func publicFiles(t *testing.T) fs.FS {
	const dir = "../../../../shared/data"
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		t.Skip("the public test data is not in ../shared/data")
	}
	return os.DirFS(dir)
}

func readPublic(t *testing.T, options format.Options, name string) formattest.Result {
	content, err := fs.ReadFile(publicFiles(t), name)
	if err != nil {
		t.Fatal(err)
	}
	return formattest.ReadEveryWay(t, options, name, string(content), 61+len(content)/50)
}

func TestCSVSpectrumGivesItsOwnAnswers(t *testing.T) {
	names, _ := fs.Glob(publicFiles(t), "csv-spectrum/csvs/*.csv")
	if len(names) == 0 {
		t.Fatal("no files")
	}
	for _, name := range names {
		answer, err := fs.ReadFile(publicFiles(t), "csv-spectrum/json/"+strings.TrimSuffix(filepath.Base(name), ".csv")+".json")
		var got, want []map[string]string
		objects := "[" + strings.Join(readPublic(t, format.Options{}, name).Objects(), ",") + "]"
		if err = errors.Join(err, json.Unmarshal(answer, &want), json.Unmarshal([]byte(objects), &got)); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(got, want, maps.Equal) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

// TestPublicFilesAreReadOrRefused lists every file that is not read without a
// complaint, and what the complaint must name.
func TestPublicFilesAreReadOrRefused(t *testing.T) {
	complaints := map[string]string{}
	for cause, names := range map[string]string{
		"codec.Options.Columns": "no_header_row.csv no_header_row2.csv no_header_row3.csv greek_utf8.csv lineitem_sample.csv web_page.csv " +
			"NumberFormatTest.de.csv comments.csv disable_comments.csv",
		"codec.Options.Encoding": "test_latin1.csv shift_jis.csv premiere.utf16be.csv premiere.utf32lebom.csv premiere.win1252.csv " +
			"cars_iso-8859-1.csv",
		"codec.Options.HeaderRow": "begrotingsanalyse-2011.csv workforce-management-information-dft_201706.csv",
		"a subtotal":              "Note_4_Staff_costs_-_Average_number_of_persons_employed_13-14.csv",
		"cells":                   "bad.csv bad_skip_lines.csv Resultsgk06.datInfos.csv cars-malformed.csv long-cols.csv",
		"closing quote":           "cars-unbalanced-quotes.csv escape.csv",
	} {
		for name := range strings.FieldsSeq(names) {
			complaints[name] = cause
		}
	}
	err := fs.WalkDir(publicFiles(t), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || format.OfPath("a"+filepath.Ext(name)) == "" || strings.HasPrefix(name, "csv-spectrum") {
			return err
		}
		got := readPublic(t, format.Options{}, name)
		if got.Failure == nil && got.Rejects != nil {
			got.Failure = got.Rejects[0]
		}
		if want, refused := complaints[entry.Name()]; refused != (got.Failure != nil) || refused && !strings.Contains(got.Failure.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, got.Failure, want)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestPublicFilesHaveTheirRecords(t *testing.T) {
	for _, c := range []struct {
		name    string
		options format.Options
		records int
		first   string
	}{
		{"access-log/apache_combined.log", format.Options{}, 10000, `{"line":"198.18.0.2 - - [17/May/2015`},
		{"csvkit/realdata/Datagov_FY10_EDU_recp_by_State.csv", format.Options{}, 55, `{"State Name":"ALABAMA"`},
		{"csvkit/test_skip_lines.csv", format.Options{}, 1, `{"a":"1","b":"2","c":"3"}`},
		{"csvkit/null_byte.csv", format.Options{}, 1, `{"a":"\u0000","b":"2","c":"3"}`},
		{"csvkit/mac_newlines.csv", format.Options{}, 2, `{"a":"1","b":"2","c":"3"}`},
		{"csvkit/test_utf16_big.csv", format.Options{}, 2, `{"a":"1","b":"2","c":"3"}`},
		{"duckdb/lineitem_sample.csv", format.Options{NoHeader: true}, 10, `{"_1":"1","_2":"15519"`},
		{"excel-dialects/sep.csv", format.Options{}, 1, `{"A":"2","1":"3"}`},
		{"excel-dialects/premiere.win1252.csv", format.Options{Encoding: "windows-1252"}, 1, `{"première":"Quatrième"`},
		{"excel-dialects/premiere.utf16be.csv", format.Options{Encoding: "utf-16be"}, 1, `{"première":"Quatrième"`},
		{"jsonl/example_r.ndjson", format.Options{}, 5, `{"id":1,`},
		{"jsonl/gsm8k_test.jsonl", format.Options{}, 1319, `{"question": "Janet\u2019s`},
		{"real-world/mixedGLB.csv", format.Options{}, 133, `{"Year":"1880","Jan":"-43"`},
		{"spark-csv/cars-alternative.csv", format.Options{Quote: "'"}, 3, `{"year":"2012","make":"Tesla","model":"S","comment":"No comment"}`},
		{"spark-csv/comments.csv", format.Options{NoHeader: true, Comment: "~"}, 3, `{"_1":"1","_2":"2"`},
	} {
		got := readPublic(t, c.options, c.name)
		if objects := got.Objects(); len(objects) != c.records || !strings.HasPrefix(objects[0], c.first) || got.Rejects != nil {
			t.Errorf("%s has %d records:\n%.300s", c.name, len(objects), got)
		}
	}
}
