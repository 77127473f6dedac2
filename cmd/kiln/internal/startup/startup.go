// Package startup puts off the first garbage collection, for as long as most commands live.
//
// The Kubernetes libraries fill several megabytes as they initialise, and collecting meanwhile
// frees nothing. This package imports next to nothing so that it is initialised before them.
package startup

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstCollection scales the runtime's least heap, 4 MiB, to 40 MiB.
const firstCollection = 1000

func init() {
	runtime.MemProfileRate = 0 // controller-runtime links the profiler, which nothing here serves
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstCollection)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
