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

// file is an *os.File, or the wrapper in which its WriteTo passes it on.
type file interface {
	io.Seeker
	syscall.Conn
	Stat() (fs.FileInfo, error)
}

// FindSource returns r as a Source, or nil if it is none.
func FindSource(r io.Reader) *Source {
	var limits []*io.LimitedReader
	for {
		lr, ok := r.(*io.LimitedReader)
		if !ok {
			break
		}
		limits, r = append(limits, lr), lr.R
	}
	// A type that embeds a file or a socket may change what Read returns. It inherits WriteTo, which the wrappers of
	// packages os and net are there to hide.
	switch r.(type) {
	case *os.File, *net.TCPConn:
	case io.WriterTo:
		return nil
	}
	if f, ok := r.(file); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return &Source{r, limits, func() int64 { return rest(f) }}
		}
	} else if count := received(r); count != nil {
		return &Source{r, limits, count}
	}
	return nil
}

func rest(f file) int64 {
	info, err := f.Stat()
	if err != nil {
		return 0
	}
	offset, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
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
