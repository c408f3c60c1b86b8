package gcs_test

import (
	"testing"

	"github.com/streamer/streamer/internal/testutil/storetest"
)

func TestContract(t *testing.T) { storetest.GCS(t,false).Conforms(t) }
