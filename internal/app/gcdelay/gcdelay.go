// Package gcdelay postpones the first garbage collection of a program that imports it.
//
// The command's libraries allocate about 3 MB as they are initialized, and Go first collects
// before the heap reaches 4 MB, and again each time that the workers' buffers have doubled it.
// That frees next to nothing, and takes a tenth of a short run.
//
// Packages are initialized as soon as their imports are, in the order of their paths. So
// this one comes before the large libraries as long as it imports only the runtime.
package gcdelay

import (
	"runtime"
	"runtime/debug"
)

// factor multiplies GOGC, and with it the size of the heap at the first collection.
const factor = 5

func init() {
	usual := debug.SetGCPercent(-1)
	debug.SetGCPercent(factor * usual)
	// The first collection frees this object, which restores GOGC.
	runtime.AddCleanup(new([64]byte), func(usual int) { debug.SetGCPercent(usual) }, usual)
}
