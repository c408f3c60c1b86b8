package azure_test

import (
	"testing"

	"github.com/streamer/streamer/internal/testutil/storetest"
)

func TestContract(t *testing.T) { storetest.Azure(t).Conforms(t) }
