package sys

// Package syscall goes through socketcall here. Linux has had these since 4.3.
const (
	sysGetsockopt = 365
	sysSetsockopt = 366
)
