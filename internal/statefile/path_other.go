//go:build !windows

package statefile

import (
	"io/fs"
	"os"
)

// openToWrite opens a file that exists, for reading and writing.
func openToWrite(path string) (*os.File, error) { return os.OpenFile(path, os.O_RDWR, 0) }

// identify describes the file at path for os.SameFile.
func identify(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Publish gives the file temp the name path, and fails with fs.ErrExist if that is taken. The old name may remain.
func Publish(temp, path string) error { return os.Link(temp, path) }
