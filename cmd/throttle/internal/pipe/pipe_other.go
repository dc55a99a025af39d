//go:build !linux

package pipe

import "os"

func widenPipe(*os.File) {}

// unreadInPipe returns zero, which is near enough for a pipe that was not widened.
func unreadInPipe(*os.File) int64 { return 0 }

func readNow(*os.File, []byte) int  { return 0 }
func writeNow(*os.File, []byte) int { return 0 }
