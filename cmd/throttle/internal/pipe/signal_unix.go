//go:build unix

package pipe

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// statusRequests returns the signals that ask for the present figures.
func statusRequests() <-chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, syscall.SIGUSR1)
	return c
}

// terminations returns the signals that end a job, except one that is ignored, as SIGHUP is under nohup.
func terminations() <-chan os.Signal {
	c := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT} {
		if !signal.Ignored(s) {
			signal.Notify(c, s)
		}
	}
	return c
}

// endBy ends this process as s would have without a handler.
func endBy(s os.Signal) {
	signal.Reset(s)
	_ = syscall.Kill(os.Getpid(), s.(syscall.Signal))
}

// readerIsGone reports whether standard output is a pipe or a socket whose other end is closed.
func readerIsGone() bool {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLOUT}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// deferBrokenPipe makes a write to a closed pipe fail with EPIPE, where it would end the process at once.
func deferBrokenPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// endByBrokenPipe ends this process by SIGPIPE, which Go does only for a write to a broken pipe on descriptor 1 or 2. The
// write goes to a pipe of our own, because a named pipe may have a new reader by now.
func endByBrokenPipe() {
	signal.Reset(syscall.SIGPIPE)
	if r, w, err := os.Pipe(); err == nil && r.Close() == nil && unix.Dup2(int(w.Fd()), unix.Stdout) == nil {
		_, _ = os.Stdout.Write([]byte{0})
	}
	os.Exit(128 + int(syscall.SIGPIPE))
}
