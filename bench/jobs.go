package main

import (
	"os"
	"os/exec"

	"github.com/throttle/throttle/internal/test/testkit"
)

// manyFiles runs the grid of jobs. That needs virtual time, which only a test has.
func manyFiles() {
	run := exec.Command("go", "test", "-run", "TestGrid")
	run.Stdout, run.Stderr = os.Stdout, os.Stderr
	testkit.OK(run.Run())
}
