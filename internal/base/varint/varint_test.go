package varint

import (
	"encoding/binary"
	"strings"
	"testing"
)

func TestValuesComeBackAndEveryCutIsNoticed(t *testing.T) {
	long := strings.Repeat("x", 200)
	stored := AppendSized(AppendSized(binary.AppendVarint(binary.AppendUvarint(nil, 1<<40), -7), long), []byte("short"))
	for size := range len(stored) + 1 {
		r := Reader{Rest: stored[:size]}
		same := r.Uint() == 1<<40 && r.Int() == -7 && string(r.Bytes()) == long && r.Text() == "short"
		if whole := size == len(stored); same != whole || r.Damaged == whole || len(r.Rest) > 0 {
			t.Errorf("%d of %d bytes: the same %t, damaged %t, %d left", size, len(stored), same, r.Damaged, len(r.Rest))
		}
	}
}
