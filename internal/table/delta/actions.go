package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/streamer/streamer/internal/table"
)

// An action is one line of a commit, or one row of a checkpoint. It has one field set,
// or none if it is of a kind that streamer does not need.
type action struct {
	CommitInfo *commitInfo `json:"commitInfo,omitempty"`
	Protocol   *protocol   `json:"protocol,omitempty"`
	Metadata   *metadata   `json:"metaData,omitempty"`
	Txn        *txn        `json:"txn,omitempty"`
	Add        *add        `json:"add,omitempty"`
	Remove     *remove     `json:"remove,omitempty"`
}

// A commitInfo is for people who read a table's history.
type commitInfo struct {
	Timestamp     int64             `json:"timestamp"`
	Operation     string            `json:"operation"`
	Parameters    map[string]string `json:"operationParameters"`
	IsBlindAppend bool              `json:"isBlindAppend"`
	EngineInfo    string            `json:"engineInfo"`
	// TxnID makes each commit's bytes unlike those of any other.
	TxnID string `json:"txnId"`
}

// UnmarshalJSON reads nothing, since a writer may put any JSON there.
func (*commitInfo) UnmarshalJSON([]byte) error { return nil }

type protocol struct {
	MinReaderVersion int      `json:"minReaderVersion"`
	MinWriterVersion int      `json:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures,omitzero"`
	WriterFeatures   []string `json:"writerFeatures,omitzero"`
}

type metadata struct {
	ID          string `json:"id"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	Format      struct {
		Provider string            `json:"provider"`
		Options  map[string]string `json:"options"`
	} `json:"format"`
	SchemaString     string            `json:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns"`
	Configuration    map[string]string `json:"configuration"`
	CreatedTime      int64             `json:"createdTime,omitempty"`
}

type txn struct {
	AppID   string `json:"appId"`
	Version int64  `json:"version"`
	// LastUpdated is never set by streamer, since the record could then expire.
	LastUpdated int64 `json:"lastUpdated,omitempty"`
}

type add struct {
	Path             string             `json:"path"`
	PartitionValues  map[string]*string `json:"partitionValues"`
	Size             int64              `json:"size"`
	ModificationTime int64              `json:"modificationTime"`
	DataChange       bool               `json:"dataChange"`
	Stats            string             `json:"stats,omitempty"`
	Tags             map[string]*string `json:"tags,omitempty"`
	DeletionVector   *struct{}          `json:"deletionVector,omitempty"`

	// file is what the action says, once that has been asked for under a schema.
	file      table.File
	described *schema
}

type remove struct {
	Path                 string             `json:"path"`
	DeletionTimestamp    int64              `json:"deletionTimestamp,omitempty"`
	DataChange           bool               `json:"dataChange"`
	ExtendedFileMetadata bool               `json:"extendedFileMetadata,omitempty"`
	PartitionValues      map[string]*string `json:"partitionValues,omitzero"`
	Size                 int64              `json:"size,omitempty"`
}

func encodeActions(actions []action) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, a := range actions {
		if err := encoder.Encode(a); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func decodeActions(lines []byte) (actions []action, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(lines)); ; {
		var a action
		switch err := decoder.Decode(&a); {
		case errors.Is(err, io.EOF) && actions == nil:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return actions, nil
		case err != nil:
			return nil, err
		}
		actions = append(actions, a)
	}
}
