package s3_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestPackageLinksNeitherNATSNorClusters(t *testing.T) {
	t.Parallel()
	listing, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(listing), "/connectors/filestore\n") {
		t.Fatalf("go list gave %v:\n%s", err, listing)
	}
	for path := range strings.FieldsSeq(string(listing)) {
		if strings.Contains(path, "nats") || strings.Contains(path, "/internal/app/") {
			t.Errorf("it links %s", path)
		}
	}
}
