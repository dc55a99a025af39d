//go:build unix

package local_test

import (
	"context"
	"io"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
)

const pathVariable = "THROTTLE_TEST_MEMBER_OF"

// TestMain lets the test binary act as a member that writes for a minute. Its argument is its weight.
func TestMain(m *testing.M) {
	path := os.Getenv(pathVariable)
	if path == "" {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	lim := testkit.Must(local.Open(path, throttle.MB, local.WithWeight(testkit.Must(strconv.Atoi(os.Args[1])))))
	_, _ = io.Copy(throttle.NewWriter(io.Discard, lim, throttle.WithContext(ctx)), testkit.Zeros{})
}

func startProcess(t *testing.T, path string, weight int) *os.Process {
	cmd := testkit.Self(t, strconv.Itoa(weight))
	cmd.Env = append(os.Environ(), pathVariable+"="+path)
	testkit.OK(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd.Process
}

// The margins are wide because the machine may be busy. The benchmarks have the exact figures.
func TestProcessesThatAreStoppedAndKilled(t *testing.T) {
	path := newPath(t)
	operator := open(t, path, throttle.Unlimited)
	light, heavy := startProcess(t, path, 1), startProcess(t, path, 3)
	reach := func(what string, want map[int]float64) {
		t.Helper()
		testkit.Eventually(t, what, func() bool {
			s := testkit.Must(operator.Inspect(t.Context()))
			for _, m := range s.Members {
				if part := float64(m.Rate) / throttle.MB; part < 0.85*want[m.PID] || part > 1.15*want[m.PID] {
					return false
				}
			}
			return s.Nodes == len(want)
		})
	}
	both := map[int]float64{light.Pid: 0.25, heavy.Pid: 0.75}
	reach("they share by weight", both)
	testkit.OK(heavy.Signal(syscall.SIGSTOP))
	reach("one has all while the other is stopped", map[int]float64{light.Pid: 1})
	testkit.OK(heavy.Signal(syscall.SIGCONT))
	reach("they share again", both)
	testkit.OK(light.Kill())
	reach("one has all after the other is killed", map[int]float64{heavy.Pid: 1})
}
