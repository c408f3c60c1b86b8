package s3_test

import (
	"testing"

	"github.com/streamer/streamer/connectors/filestore/filestoretest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestContractOnFake(t *testing.T)      { keepsContract(fakeWorld(t)) }
func TestContractOnMinIO(t *testing.T)     { keepsContract(newWorld(t, s3test.MinIO(t))) }
func TestContractOnSeaweedFS(t *testing.T) { keepsContract(newWorld(t, s3test.SeaweedFS(t))) }

func keepsContract(w *world) {
	filestoretest.TestReading(w.T, w.client.Store(), w.bucket, func(path string, content []byte) error {
		w.Put(path, string(content))
		return nil
	})
	filestoretest.TestWriting(w.T, w.client.Store(), w.bucket)
}
