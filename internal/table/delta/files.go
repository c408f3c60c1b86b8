package delta

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

// locate returns the canonical path of a file that the log names by a URI, which is
// usually relative to the table.
func (l *log) locate(uri string) string {
	path, err := url.PathUnescape(uri)
	if err != nil {
		path = uri
	}
	if local, ok := strings.CutPrefix(path, "file:"); ok {
		path = "/" + strings.TrimLeft(local, "/")
	}
	if !strings.HasPrefix(path, "/") && !strings.Contains(uri, "://") {
		return filestore.Join(l.root, path)
	}
	if canonical, ok := l.store.Store.Resolve(path); ok {
		return canonical
	}
	return path
}

// uriOf is the inverse of locate, for a file in the table's folder.
func (l *log) uriOf(path string) string {
	rel, _ := filestore.Below(l.root, path)
	// Some readers would take a plus sign for a space.
	return strings.ReplaceAll((&url.URL{Path: rel}).EscapedPath(), "+", "%2B")
}

// stats are those of an add action. Their objects nest as the columns do.
type stats struct {
	NumRecords int64 `json:"numRecords"`
	MinValues  tree  `json:"minValues"`
	MaxValues  tree  `json:"maxValues"`
	NullCount  tree  `json:"nullCount"`
}

// A tree is a JSON object whose members are trees or scalars.
type tree map[string]any

func (t tree) set(path []string, value any) {
	for _, name := range path[:len(path)-1] {
		if t[name] == nil {
			t[name] = tree{}
		}
		t = t[name].(tree)
	}
	t[path[len(path)-1]] = value
}

// newAdd returns the action that adds a file.
func (l *log) newAdd(s *schema, file table.File, now time.Time, dataChange bool) (*add, error) {
	a := &add{Path: l.uriOf(file.Path), PartitionValues: map[string]*string{}, Size: file.Size, ModificationTime: now.UnixMilli(), DataChange: dataChange}
	for i, field := range s.partitions {
		a.PartitionValues[field.Name] = partitionText(file.Partition[i].Value, field.Type)
	}
	all := stats{NumRecords: file.Rows, MinValues: tree{}, MaxValues: tree{}, NullCount: tree{}}
	for _, column := range file.Stats {
		if _, isPartition := a.PartitionValues[column.Path[0]]; isPartition {
			continue
		}
		all.NullCount.set(column.Path, column.Nulls)
		if least, most := boundOf(column.Min.Value, 0), boundOf(column.Max.Value, time.Millisecond-1); least != nil && most != nil {
			all.MinValues.set(column.Path, least)
			all.MaxValues.set(column.Path, most)
		}
	}
	encoded, err := json.Marshal(all)
	a.Stats = string(encoded)
	return a, err
}

// partitionText returns a partition value as the protocol spells it, or nil for a null.
func partitionText(v record.Value, t types.Type) *string {
	switch {
	case v.IsNull():
		return nil
	case t.Kind == types.Date:
		return new(v.Time().UTC().Format(time.DateOnly))
	case t.Kind == types.Micros && t.Zoneless:
		return new(v.Time().UTC().Format("2006-01-02 15:04:05.000000"))
	case t.Kind == types.Micros: // without its zone, Spark would read it in that of its session
		return new(v.Time().UTC().Format("2006-01-02T15:04:05.000000Z"))
	case v.IsNumber() && t.Kind != types.Float && t.Kind != types.Double:
		return new(v.Rat().FloatString(t.Scale))
	}
	return new(v.String())
}

// boundOf returns a bound as JSON, or nil if readers could get it wrong. A time is cut
// to milliseconds, after slack is added.
func boundOf(v record.Value, slack time.Duration) json.RawMessage {
	const exactDigits = 15 // some readers take a decimal for a double
	switch {
	case v.Kind() == record.Time:
		moment, layout := v.Time().UTC().Add(slack), `"2006-01-02T15:04:05.000Z"`
		if v.IsDate() {
			layout = `"2006-01-02"`
		} else if v.IsWallClock() {
			layout = `"2006-01-02T15:04:05.000"`
		}
		if moment.Year() < 1 || moment.Year() > 9999 {
			return nil
		}
		return moment.AppendFormat(nil, layout)
	case v.IsNull(), v.Kind() == record.Big && v.Scale() == 0:
		return nil
	case v.IsNumber() && v.Kind() != record.Float && v.Scale() > 0 && len(strings.Trim(v.String(), "-0.")) > exactDigits:
		return nil
	}
	return v.AppendJSON(nil)
}

// describe returns the file of an add action, with the statistics of some columns.
func (l *log) describe(s *schema, a *add, columns []string) (table.File, error) {
	if a.DeletionVector != nil {
		return table.File{}, unimplemented("use", "deletionVectors")
	}
	if a.described == s && len(columns) == 0 {
		return a.file, nil
	}
	file := table.File{Path: l.locate(a.Path), Size: a.Size, Partition: make([]table.Value, len(s.partitions))}
	for i, field := range s.partitions {
		var err error
		if text := a.PartitionValues[s.logName(field.Name)]; text != nil && *text != "" {
			file.Partition[i], err = table.ParseValue(*text, field.Type)
			if err != nil {
				return file, fmt.Errorf("the log is damaged: the partition %s of %s: %w", field.Name, a.Path, err)
			}
		}
	}
	var all struct {
		NumRecords                      int64
		MinValues, MaxValues, NullCount map[string]json.RawMessage
	}
	_ = json.Unmarshal([]byte(a.Stats), &all) // statistics are optional
	file.Rows = all.NumRecords
	a.file, a.described = file, s
	for _, name := range columns {
		if c, ok := s.find(name); ok && !c.Type.Nested() {
			logged := s.logName(c.Name)
			column := table.Stats{Path: []string{c.Name}, Nulls: -1, Min: parseBound(all.MinValues[logged], c.Type), Max: parseBound(all.MaxValues[logged], c.Type)}
			if c.Type.Kind == types.Micros && !column.Max.IsNull() { // other writers cut it to milliseconds
				column.Max.Value = record.NewTime(column.Max.Micros() + 999)
			}
			_ = json.Unmarshal(all.NullCount[logged], &column.Nulls)
			file.Stats = append(file.Stats, column)
		}
	}
	return file, nil
}

// parseBound returns null for a bound that is missing, or that its writer may have rounded.
func parseBound(encoded json.RawMessage, t types.Type) table.Value {
	text := string(encoded)
	if text == "" || text == "null" || slices.Contains([]types.Kind{types.Bytes, types.Decimal, types.Float}, t.Kind) {
		return table.Value{}
	}
	_ = json.Unmarshal(encoded, &text) // a number or boolean stays as it is
	bound, _ := table.ParseValue(text, t)
	return bound
}
