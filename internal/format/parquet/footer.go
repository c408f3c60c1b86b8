package parquet

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A footer has the parts of a file's metadata that a Reader uses. The types of parquet-go have
// all, and refuse a file whose other parts they do not expect.
type footer struct {
	Schema       []format.SchemaElement `thrift:"2,required"`
	RowGroups    []rowGroupInfo         `thrift:"4,required"`
	CreatedBy    string                 `thrift:"6,optional"`
	ColumnOrders []format.ColumnOrder   `thrift:"7,optional"`
}

type rowGroupInfo struct {
	Columns []struct {
		MetaData chunkInfo `thrift:"3,optional"`
	} `thrift:"1,required"`
	NumRows int64 `thrift:"3,required"`
}

type chunkInfo struct {
	Encodings             []format.Encoding       `thrift:"2,required"`
	Codec                 format.CompressionCodec `thrift:"4,required"`
	NumValues             int64                   `thrift:"5,required"`
	TotalUncompressedSize int64                   `thrift:"6,required"`
	TotalCompressedSize   int64                   `thrift:"7,required"`
	DataPageOffset        int64                   `thrift:"9,required"`
	DictionaryPageOffset  int64                   `thrift:"11,optional"`
	Statistics            format.Statistics       `thrift:"12,optional"`
	SizeStatistics        format.SizeStatistics   `thrift:"16,optional"`
}

// trailerSize is that of the footer's size and the magic, with which a file ends.
const trailerSize = 8

func readFooter(content io.ReaderAt, size int64) (*footer, error) {
	const usualSize = 8 << 10 // one read usually has all, which saves a request to a remote store
	tail, err := readAt(content, make([]byte, min(size, usualSize)), max(size-usualSize, 0))
	if err != nil {
		return nil, err
	}
	if size < int64(len(magic)+trailerSize) || string(tail[len(tail)-len(magic):]) != magic {
		return nil, errors.New("it does not end in " + magic)
	}
	length := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:])) + trailerSize
	if length > size {
		return nil, errors.New("its footer would be longer than the file")
	}
	if length > int64(len(tail)) {
		tail, err = readAt(content, make([]byte, length), size-length)
		if err != nil {
			return nil, err
		}
	}
	f := new(footer)
	_, err = decodeThrift(tail[len(tail)-int(length):len(tail)-trailerSize], f)
	return f, err
}

func readAt(content io.ReaderAt, to []byte, offset int64) ([]byte, error) {
	n, err := content.ReadAt(to, offset)
	switch {
	case n == len(to):
		return to, nil
	case errors.Is(err, io.EOF):
		return nil, io.ErrUnexpectedEOF
	}
	return nil, err
}

// decodeThrift decodes the structure at the start of data, and returns its size. The result may
// point into data.
func decodeThrift[T any](data []byte, to *T) (int, error) {
	r := boundedReader{new(thrift.CompactProtocol).NewReaderFromBytes(data).(thriftBytes), len(data)}
	err := thrift.NewDecoder(r).Decode(to)
	return r.BytesRead(), err
}

// A boundedReader refuses a list that its bytes cannot hold, before memory is taken for it.
type boundedReader struct {
	thriftBytes
	size int
}

// thriftBytes has the methods that the decoder needs. Without Discard it cannot skip a field.
type thriftBytes interface {
	thrift.Reader
	Discard(n int) (int, error)
}

func (r boundedReader) ReadList() (thrift.List, error) {
	list, err := r.thriftBytes.ReadList()
	if err == nil && int(list.Size) > r.size-r.BytesRead() {
		err = io.ErrUnexpectedEOF
	}
	return list, err
}
