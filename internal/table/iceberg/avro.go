package iceberg

import (
	"bytes"
	"cmp"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"unicode"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/streamer/streamer/internal/query/types"
)

// A manifest is a record of a manifest list.
type manifest struct {
	Path              string          `avro:"manifest_path"`
	Length            int64           `avro:"manifest_length"`
	SpecID            int             `avro:"partition_spec_id"`
	Content           int             `avro:"content"`
	SequenceNumber    int64           `avro:"sequence_number"`
	MinSequenceNumber int64           `avro:"min_sequence_number"`
	SnapshotID        int64           `avro:"added_snapshot_id"`
	AddedFiles        int             `avro:"added_files_count"`
	ExistingFiles     int             `avro:"existing_files_count"`
	DeletedFiles      int             `avro:"deleted_files_count"`
	AddedRows         int64           `avro:"added_rows_count"`
	ExistingRows      int64           `avro:"existing_rows_count"`
	DeletedRows       int64           `avro:"deleted_rows_count"`
	Partitions        *[]fieldSummary `avro:"partitions"`
}

// ofData is the content of a manifest of data files. Any other lists delete files.
const ofData = 0

func (m manifest) liveFiles() int { return m.AddedFiles + m.ExistingFiles }

type fieldSummary struct {
	ContainsNull bool    `avro:"contains_null"`
	ContainsNaN  *bool   `avro:"contains_nan"`
	Lower        *[]byte `avro:"lower_bound"`
	Upper        *[]byte `avro:"upper_bound"`
}

// An entry is a record of a manifest. Its nil fields are inherited from the manifest.
type entry struct {
	Status             int      `avro:"status"`
	SnapshotID         *int64   `avro:"snapshot_id"`
	SequenceNumber     *int64   `avro:"sequence_number"`
	FileSequenceNumber *int64   `avro:"file_sequence_number"`
	File               dataFile `avro:"data_file"`
}

// The statuses of an entry.
const (
	existing = iota
	added
	deleted
)

type dataFile struct {
	Content      int              `avro:"content"`
	Path         string           `avro:"file_path"`
	Format       string           `avro:"file_format"`
	Partition    avro.ArrayRecord `avro:"partition"`
	Rows         int64            `avro:"record_count"`
	Size         int64            `avro:"file_size_in_bytes"`
	ColumnSizes  []metric[int64]  `avro:"column_sizes"`
	ValueCounts  []metric[int64]  `avro:"value_counts"`
	NullCounts   []metric[int64]  `avro:"null_value_counts"`
	NaNCounts    []metric[int64]  `avro:"nan_value_counts"`
	Lower        []metric[[]byte] `avro:"lower_bounds"`
	Upper        []metric[[]byte] `avro:"upper_bounds"`
	SplitOffsets *[]int64         `avro:"split_offsets"`
	SortOrderID  *int             `avro:"sort_order_id"`
}

// A metric is a fact about the column with a field id.
type metric[T int64 | []byte] struct {
	ID    int `avro:"key"`
	Value T   `avro:"value"`
}

func findMetric[T int64 | []byte](metrics []metric[T], id int, missing T) T {
	for _, m := range metrics {
		if m.ID == id {
			return m.Value
		}
	}
	return missing
}

// These helpers write Avro schemas, with the field ids by which Iceberg reads them.

func required(id int, name, avroType string) string {
	return fmt.Sprintf(`{"name":%q,"type":%s,"field-id":%d}`, name, avroType, id)
}

func optional(id int, name, avroType string) string {
	return fmt.Sprintf(`{"name":%q,"type":["null",%s],"default":null,"field-id":%d}`, name, avroType, id)
}

func recordOf(name string, fields ...string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func arrayOf(id int, items string) string {
	return fmt.Sprintf(`{"type":"array","items":%s,"element-id":%d}`, items, id)
}

func metricsOf(keyID int, value string) string {
	pair := recordOf(fmt.Sprintf("k%d_v%d", keyID, keyID+1), required(keyID, "key", avroInt), required(keyID+1, "value", value))
	return fmt.Sprintf(`{"type":"array","items":%s,"logicalType":"map"}`, pair)
}

const avroInt, avroLong, avroString, avroBytes, avroBool = `"int"`, `"long"`, `"string"`, `"bytes"`, `"boolean"`

var listSchema = sync.OnceValues(func() (*avro.Schema, error) {
	return avro.Parse(recordOf("manifest_file",
		required(500, "manifest_path", avroString), required(501, "manifest_length", avroLong), required(502, "partition_spec_id", avroInt),
		required(517, "content", avroInt), required(515, "sequence_number", avroLong), required(516, "min_sequence_number", avroLong),
		required(503, "added_snapshot_id", avroLong),
		required(504, "added_files_count", avroInt), required(505, "existing_files_count", avroInt), required(506, "deleted_files_count", avroInt),
		required(512, "added_rows_count", avroLong), required(513, "existing_rows_count", avroLong), required(514, "deleted_rows_count", avroLong),
		optional(507, "partitions", arrayOf(508, recordOf("r508", required(509, "contains_null", avroBool), optional(518, "contains_nan", avroBool),
			optional(510, "lower_bound", avroBytes), optional(511, "upper_bound", avroBytes))))))
})

func (p partitioning) entrySchema() (*avro.Schema, error) {
	var partition []string
	for i, f := range p.Fields {
		partition = append(partition, optional(f.ID, avroName(f.Name), avroType(p.levels[i].Type, f.ID)))
	}
	return avro.Parse(recordOf("manifest_entry",
		required(0, "status", avroInt), optional(1, "snapshot_id", avroLong), optional(3, "sequence_number", avroLong), optional(4, "file_sequence_number", avroLong),
		required(2, "data_file", recordOf("r2",
			required(134, "content", avroInt), required(100, "file_path", avroString), required(101, "file_format", avroString),
			required(102, "partition", recordOf("r102", partition...)), required(103, "record_count", avroLong), required(104, "file_size_in_bytes", avroLong),
			optional(108, "column_sizes", metricsOf(117, avroLong)), optional(109, "value_counts", metricsOf(119, avroLong)),
			optional(110, "null_value_counts", metricsOf(121, avroLong)), optional(137, "nan_value_counts", metricsOf(138, avroLong)),
			optional(125, "lower_bounds", metricsOf(126, avroBytes)), optional(128, "upper_bounds", metricsOf(129, avroBytes)),
			optional(132, "split_offsets", arrayOf(133, avroLong)), optional(140, "sort_order_id", avroInt)))))
}

func avroType(t types.Type, id int) string {
	switch t.Kind {
	case types.Date:
		return `{"type":"int","logicalType":"date"}`
	case types.Micros:
		return fmt.Sprintf(`{"type":"long","logicalType":"timestamp-micros","adjust-to-utc":%t}`, !t.Zoneless)
	case types.Decimal:
		size := int(math.Ceil((float64(t.Precision)*math.Log2(10) + 1) / 8))
		return fmt.Sprintf(`{"type":"fixed","name":"decimal_%d","size":%d,"logicalType":"decimal","precision":%d,"scale":%d}`, id, size, t.Precision, t.Scale)
	case types.Bytes:
		return avroBytes
	}
	return `"` + typeName(t) + `"`
}

// avroName escapes what Avro allows in no name, as Iceberg's own library does.
func avroName(name string) string {
	var escaped strings.Builder
	for i, c := range name {
		switch digit := c >= '0' && c <= '9'; {
		case digit && i == 0:
			fmt.Fprintf(&escaped, "_%c", c)
		case digit || c == '_' || c < unicode.MaxASCII && unicode.IsLetter(c):
			escaped.WriteRune(c)
		default:
			fmt.Fprintf(&escaped, "_x%X", c)
		}
	}
	return escaped.String()
}

func encodeAvro[T any](schema *avro.Schema, header map[string]string, records []T) ([]byte, error) {
	metadata := map[string][]byte{"format-version": []byte("2")}
	for name, value := range header {
		metadata[name] = []byte(value)
	}
	var content bytes.Buffer
	writer, err := ocf.NewWriter(&content, schema, ocf.WithMetadata(metadata), ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(records) && err == nil; i++ {
		err = writer.Encode(&records[i])
	}
	err = cmp.Or(err, writer.Close())
	return content.Bytes(), err
}

func decodeAvro[T any](content []byte) (records []T, _ error) {
	reader, err := ocf.NewReader(bytes.NewReader(content), ocf.WithDecodeOpts(avro.SkipUnknown()))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for {
		var next T
		if err := reader.Decode(&next); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, next)
	}
}
