package sys

import (
	"io"
	"io/fs"
	"math"
	"net"
	"os"
	"syscall"
)

// A Source is a regular file or a TCP socket, perhaps inside io.LimitedReaders.
type Source struct {
	// Reader is the file or the socket.
	Reader io.Reader
	limits []*io.LimitedReader
	count  func() int64
}

// A File is an *os.File, or a type that stands for one, such as the wrapper in which its WriteTo passes it on.
type File interface {
	syscall.Conn
	Stat() (fs.FileInfo, error)
}

type seekingFile interface {
	File
	io.Seeker
}

func isRegular(f File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// FindSource returns r as a Source, or nil if it is none.
func FindSource(r io.Reader) *Source {
	var limits []*io.LimitedReader
	for lr, ok := r.(*io.LimitedReader); ok; lr, ok = r.(*io.LimitedReader) {
		limits, r = append(limits, lr), lr.R
	}
	// A type that embeds a file or a socket may change what Read returns. It inherits WriteTo, which the wrappers of
	// packages os and net are there to hide.
	switch r.(type) {
	case *os.File, *net.TCPConn:
	case io.WriterTo:
		return nil
	}
	if f, ok := r.(seekingFile); ok && isRegular(f) {
		return &Source{r, limits, func() int64 { return rest(f) }}
	}
	if count := received(r); count != nil {
		return &Source{r, limits, count}
	}
	return nil
}

func rest(f seekingFile) int64 {
	info, statErr := f.Stat()
	offset, seekErr := f.Seek(0, io.SeekCurrent)
	if statErr != nil || seekErr != nil {
		return 0
	}
	return info.Size() - offset
}

// Len returns how many bytes can be read at once. There may be more: some files report no size, and others grow.
func (s *Source) Len() int {
	n := min(s.count(), math.MaxInt32)
	for _, lr := range s.limits {
		n = min(n, lr.N)
	}
	return int(max(n, 0))
}

// Consumed records that n bytes were taken from Reader.
func (s *Source) Consumed(n int64) {
	for _, lr := range s.limits {
		lr.N -= n
	}
}
