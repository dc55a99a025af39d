//go:build unix

package statefile

import (
	"os"
	"syscall"
)

func mapMemory(f *os.File, size int) ([]byte, error) {
	return syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
}

func unmapMemory(data []byte) { _ = syscall.Munmap(data) }
