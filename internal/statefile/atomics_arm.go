//go:build !arm.7

package statefile

import (
	"encoding/binary"
	"os"
	"slices"
)

// atomicsAreShared reports whether 64-bit atomic operations work between processes. A build for an ARM before v7 uses the
// processor's own only if Linux reports LPAE, and otherwise takes a lock that only one process knows.
func atomicsAreShared() bool {
	const hwcap, lpae = 16, 1 << 20 // AT_HWCAP and HWCAP_LPAE
	auxv, _ := os.ReadFile("/proc/self/auxv")
	for entry := range slices.Chunk(auxv, 8) {
		if len(entry) == 8 && binary.NativeEndian.Uint32(entry) == hwcap {
			return binary.NativeEndian.Uint32(entry[4:])&lpae != 0
		}
	}
	return false
}
