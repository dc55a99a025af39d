package statefile

import (
	"io/fs"
	"os"
	"syscall"
)

// openShared opens a file whatever other processes are doing with it. os.OpenFile fails while the one that created it
// is still renaming it.
func openShared(path string, access uint32) (*os.File, error) {
	const share = syscall.FILE_SHARE_READ | syscall.FILE_SHARE_WRITE | syscall.FILE_SHARE_DELETE
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	handle, err := syscall.CreateFile(name, access, share, nil, syscall.OPEN_EXISTING, syscall.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// openToWrite opens a file that exists, for reading and writing.
func openToWrite(path string) (*os.File, error) {
	return openShared(path, syscall.GENERIC_READ|syscall.GENERIC_WRITE)
}

// identify describes the file at path for os.SameFile. Given the result of os.Stat, that opens the file without sharing
// it, which fails while it is mapped, and then reports a different file.
func identify(path string) (fs.FileInfo, error) {
	opened, err := openShared(path, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	return opened.Stat()
}

// Publish gives the file temp the name path, and fails with fs.ErrExist if that is taken. A link would leave the old
// name, which cannot be deleted once another process has mapped the file. Unlike os.Rename, MoveFile replaces nothing.
func Publish(temp, path string) error {
	from, err := syscall.UTF16PtrFromString(temp)
	if err != nil {
		return err
	}
	to, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return err
	}
	return syscall.MoveFile(from, to)
}
