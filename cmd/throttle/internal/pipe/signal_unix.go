//go:build unix

package pipe

import (
	"os"
	"os/signal"
	"syscall"
)

// statusRequests returns the signals that ask for the present figures.
func statusRequests() <-chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, syscall.SIGUSR1)
	return c
}
