//go:build !linux

package throttlehttp

// peerClosed reports false, because there is no portable way to see the end of a connection behind unread bytes.
func peerClosed(uintptr) bool { return false }
