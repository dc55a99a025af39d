// Package stdio reads and writes the standard streams, which other processes may hold too.
package stdio

import (
	"io"
	"os"
)

// A File waits where its *os.File would fail with EAGAIN. Whether calls block is a property that all holders of a pipe
// or a terminal share, so another program can turn it off at any time, and package os looks only at the start.
type File struct{ *os.File }

func (f File) Read(p []byte) (int, error) {
	for {
		if n, err := f.File.Read(p); !awaitRetry(f.File, err, false) {
			return n, err
		}
	}
}

func (f File) Write(p []byte) (written int, err error) {
	for {
		n, err := f.File.Write(p[written:])
		if written += n; !awaitRetry(f.File, err, true) {
			return written, err
		}
	}
}

// IsRegular reports whether f is a regular file.
func IsRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// Reader returns f as a File, unless it is a regular file. That never fails with EAGAIN, and the kernel can copy from it.
func Reader(f *os.File) io.Reader {
	if IsRegular(f) {
		return f
	}
	return File{f}
}
