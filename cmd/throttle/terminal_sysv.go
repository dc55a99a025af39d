//go:build aix || linux || solaris

package main

import "golang.org/x/sys/unix"

const getTermios = unix.TCGETS
