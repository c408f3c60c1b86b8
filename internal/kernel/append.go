package kernel

import "unsafe"

// Append is the built-in append for the short texts that cells mostly are. It
// moves a fixed 32 bytes, because branches on the length cannot be predicted, and
// so may overwrite dst's spare room. Like the runtime's own hash, it reads past
// the text only within a page, where that cannot fault.
//
//go:norace
//go:nocheckptr
func Append(dst []byte, text string) []byte {
	const page = 4096
	from := unsafe.Pointer(unsafe.StringData(text))
	if uint(len(text)-1) >= 32 || cap(dst)-len(dst) < 32 || uintptr(from)%page > page-32 {
		return append(dst, text...)
	}
	source, target := (*[2][16]byte)(from), (*[2][16]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(dst)), len(dst)))
	target[0], target[1] = source[0], source[1]
	return dst[:len(dst)+len(text)]
}
