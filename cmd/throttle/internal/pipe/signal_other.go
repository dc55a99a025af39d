//go:build !unix

package pipe

import "os"

// statusRequests returns no signals, because these systems have no SIGUSR1.
func statusRequests() <-chan os.Signal { return nil }

// terminations returns no signals, because a process on these systems cannot end itself by one.
func terminations() <-chan os.Signal { return nil }

func endBy(os.Signal) { os.Exit(1) }

// readerIsGone reports false, because these systems tell that only to a write.
func readerIsGone() bool { return false }

func deferBrokenPipe() {}

func endByBrokenPipe() { os.Exit(1) }
