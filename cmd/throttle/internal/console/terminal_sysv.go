//go:build aix || linux || solaris

package console

import "golang.org/x/sys/unix"

const getTermios = unix.TCGETS
