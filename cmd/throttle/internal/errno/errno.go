// Package errno recognizes the system's errors by their meaning. Package syscall defines ECONNRESET and the like on
// Windows too, so a comparison with them compiles there, but Windows never returns those numbers.
package errno

import (
	"errors"
	"slices"
	"syscall"
)

// IsReset reports whether the peer has reset a connection.
func IsReset(err error) bool { return isOneOf(err, reset) }

// IsClosed reports whether a write to a socket failed because the connection had ended before it.
func IsClosed(err error) bool { return isOneOf(err, closed) }

// IsBrokenPipe reports whether a write to a pipe failed because that has no reader.
func IsBrokenPipe(err error) bool { return isOneOf(err, brokenPipe) }

// IsOutOfDescriptors reports whether the process may open no more sockets.
func IsOutOfDescriptors(err error) bool { return isOneOf(err, outOfDescriptors) }

func isOneOf(err error, numbers []syscall.Errno) bool {
	return slices.ContainsFunc(numbers, func(number syscall.Errno) bool { return errors.Is(err, number) })
}
