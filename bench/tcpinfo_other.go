//go:build !linux

package main

import "net"

const hasTCPInfo = false

func ipBytesSent(*net.TCPConn) int64 { return 0 }
