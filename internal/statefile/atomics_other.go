//go:build !arm || arm.7

package statefile

import "runtime"

// atomicsAreShared reports whether 64-bit atomic operations work between processes. Where the processor lacks them, Go
// takes a lock that only one process knows.
func atomicsAreShared() bool { return runtime.GOARCH != "mips" && runtime.GOARCH != "mipsle" }
