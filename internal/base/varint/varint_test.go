package varint

import (
	"encoding/binary"
	"math/rand/v2"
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

func TestIntsAreThoseOfPackageBinary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		n := int64(random.Uint64()) >> random.IntN(64)
		stored := string(AppendInt([]byte{7}, n))[1:]
		if want := string(binary.AppendVarint(nil, n)); stored != want {
			t.Fatalf("%d is stored as %x, want %x", n, stored, want)
		}
		if got, size := ReadInt(stored + "\xff\x01"); got != n || size != len(stored) {
			t.Fatalf("%d is read as %d, from %d bytes", n, got, size)
		}
		if _, size := ReadInt(stored[:len(stored)-1]); size != 0 {
			t.Fatalf("%d is read from %d bytes, though its last is cut off", n, size)
		}
	}
}
