//go:build !linux

package main

import "testing"

func TestNiceIsRefusedWhereItWouldHaveNoEffect(t *testing.T) {
	t.Parallel()
	fails(t, command(t, "proxy", "-q", "--listen=0", "--to=1", "--nice"), "--nice does not work here")
}
