//go:build !unix

package pipe

import "os"

// statusRequests returns no signals, because these systems have no SIGUSR1.
func statusRequests() <-chan os.Signal { return nil }
