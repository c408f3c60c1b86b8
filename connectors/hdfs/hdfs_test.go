package hdfs_test

import (
	"testing"

	"github.com/streamer/streamer/internal/testutil/storetest"
)

func TestContract(t *testing.T) { storetest.HDFS(t).Conforms(t) }
