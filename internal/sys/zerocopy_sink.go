package sys

import (
	"io"
	"math"
	"net"
	"os"
	"reflect"
)

// A Sink is a destination whose ReadFrom may be called once for each grant, and leads to the kernel. Most are not: a
// compressor may end its stream after one call, and a ReadFrom that copies allocates a buffer for each.
type Sink struct {
	io.ReaderFrom
	// Most returns how many bytes to hand over in one call.
	Most func() int
}

// A Forwarder is an unexported writer of this module that passes ReadFrom on to another.
type Forwarder interface {
	// ZeroCopy returns the writer as a Sink, or nil if it is none.
	ZeroCopy() *Sink
}

// NewSink returns a Sink that takes any number of bytes in one call.
func NewSink(w io.ReaderFrom) *Sink { return &Sink{w, func() int { return math.MaxInt }} }

// FindSink returns w as a Sink, or nil if it is not known to be one.
func FindSink(w io.Writer) *Sink {
	switch w := w.(type) {
	case Forwarder:
		return w.ZeroCopy()
	case *net.TCPConn:
		return NewSink(w)
	case *os.File:
		if isRegular(w) {
			return NewSink(w)
		}
	case io.ReaderFrom:
		// The HTTP/1 ResponseWriter of net/http is not exported, and is the only writer of that package with ReadFrom.
		if t := reflect.TypeOf(w); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "net/http" {
			return NewSink(w)
		}
	}
	return nil
}

// Through returns outer, which passes ReadFrom on to inner, as a Sink if inner is one.
func Through(outer io.ReaderFrom, inner io.Writer) *Sink {
	if s := FindSink(inner); s != nil {
		return &Sink{outer, s.Most}
	}
	return nil
}
