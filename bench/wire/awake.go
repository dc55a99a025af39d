//go:build linux

package main

import (
	"os/exec"
	"runtime"
	"syscall"

	"github.com/throttle/throttle/internal/test/testkit"
)

// keepCoresAwake runs an endless loop of the lowest priority for each core, until this process ends. A virtual machine
// can take milliseconds to wake an idle core. The timers of the bottleneck would then be late, and the link too slow.
func keepCoresAwake() {
	for range runtime.NumCPU() {
		loop := exec.Command("chrt", "--idle", "0", "sh", "-c", "while :; do :; done")
		loop.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		testkit.OK(loop.Start())
	}
}
