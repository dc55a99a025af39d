//go:build !unix

package pipe

import (
	"os"
	"os/signal"
	"syscall"
)

// statusRequests returns no signals, because these systems have no SIGUSR1.
func statusRequests() <-chan os.Signal { return nil }

// terminations returns the signals that end a job. On Windows they are Ctrl-C or Ctrl-Break, and the closing of the
// console. Waiting for them also keeps the runtime from taking a pause without any timer for a deadlock.
func terminations() <-chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, os.Interrupt, syscall.SIGTERM)
	return c
}

// controlCExit is STATUS_CONTROL_C_EXIT, 0xC000013A, in a form that fits an int of 32 bits.
const controlCExit = 0xC000013A - 1<<32

// endBy ends this process with the status that Windows gives one without a handler.
func endBy(os.Signal) { os.Exit(controlCExit) }

// readerIsGone reports false, because these systems tell that only to a write.
func readerIsGone() bool { return false }

func deferBrokenPipe() {}

func endByBrokenPipe() { os.Exit(1) }
