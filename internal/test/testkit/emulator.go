package testkit

import (
	"os"
	"os/exec"
	"testing"
)

// An Emulator is a program that runs tests which were built for another system.
type Emulator string

// These are the emulators of scripts/with-wine and scripts/with-qemu.
const (
	Wine Emulator = "wine"
	Qemu Emulator = "qemu-aarch64"
)

// InUse reports whether the tests run under e.
func (e Emulator) InUse() bool { return os.Getenv("THROTTLE_TEST_EMULATOR") == string(e) }

// Skip skips the test under e. The reason says how e differs from the real system, on which the test still runs.
func (e Emulator) Skip(t testing.TB, reason string) {
	t.Helper()
	if e.InUse() {
		t.Skipf("under %s: %s", e, reason)
	}
}

// NeedsTCPInfo skips a test that needs the kernel's measurements of a socket, without which nothing is shaped.
func NeedsTCPInfo(t testing.TB) {
	t.Helper()
	Qemu.Skip(t, "it passes on only 4 bytes of TCP_INFO, so no socket is shaped or measured")
}

// NeedsResets skips a test in which a read has to tell a reset from the end of the data.
func NeedsResets(t testing.TB) {
	t.Helper()
	Wine.Skip(t, "a reset reads as EOF, unless the read was already waiting")
}

// NeedsFaultAddresses skips a test that recovers from the use of a mapped file which was truncated.
func NeedsFaultAddresses(t testing.TB) {
	t.Helper()
	Qemu.Skip(t, "its SIGBUS has no address, so Go takes it for the use of a nil pointer")
}

// Self returns a command that runs the test binary again, and is killed if it outlives the test.
func Self(t testing.TB, args ...string) *exec.Cmd {
	args = append([]string{Must(os.Executable())}, args...)
	if Qemu.InUse() { // it leaves the start of a program to the kernel, which cannot run this one
		args = append([]string{string(Qemu)}, args...)
	}
	return exec.CommandContext(t.Context(), args[0], args[1:]...)
}
