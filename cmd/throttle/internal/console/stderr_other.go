//go:build !unix

package console

import "os"

// survivingStderr returns standard error itself, because these systems have no SIGPIPE.
func survivingStderr() *os.File { return os.Stderr }

func isJournal(*os.File) bool { return false }
