//go:build unix

package proxy

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var passedSignals = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR2}

// programSignals returns the signals that are meant for a program which we run. Those that were ignored at the start are
// left alone, so that the program ignores them too.
func programSignals() <-chan os.Signal {
	c := make(chan os.Signal, 16)
	for _, s := range passedSignals {
		if !signal.Ignored(s) {
			signal.Notify(c, s)
		}
	}
	return c
}

// reloadRequests returns the signals that ask to read the rate file again.
func reloadRequests() <-chan os.Signal { return notify(syscall.SIGHUP) }

// stateRequests returns the signals that ask for the present state.
func stateRequests() <-chan os.Signal { return notify(syscall.SIGUSR1) }

func notify(s os.Signal) <-chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, s)
	return c
}

// exitAs ends this process as the program ended. A shell stops a script only if its child died of the interrupt.
func exitAs(state *os.ProcessState) {
	status := state.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		os.Exit(status.ExitStatus())
	}
	exitBy(status.Signal())
}

// exitBy ends this process as a signal does that has no handler.
func exitBy(cause os.Signal) {
	s := cause.(syscall.Signal)
	switch s {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL: // Go ignores the others, or prints its stacks
		signal.Reset(s)
		_ = syscall.Kill(os.Getpid(), s)
		time.Sleep(time.Second)
	}
	os.Exit(128 + int(s))
}

// shutDownOutput half-closes standard output if it is a socket. Closing it would not do if standard input is the same one.
func shutDownOutput() { _ = unix.Shutdown(unix.Stdout, unix.SHUT_WR) }

// descriptorLimit returns how many files and sockets this process may have open.
func descriptorLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return manyDescriptors
	}
	return int(min(limit.Cur, manyDescriptors))
}
