//go:build linux

package main

import (
	"context"
	"io"
	"net"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

type direction string

const (
	upload   direction = "upload"   // the sender's writes are limited
	download direction = "download" // the receiver's reads are limited
)

// A limit is one rate that any number of streams share.
type limit interface {
	dial(address string, d direction) (net.Conn, error)
	listener(ln net.Listener, d direction) net.Listener
	writer(w io.Writer) io.Writer
	setRate(r throttle.Rate)
}

type pauser interface {
	Pause()
	Resume()
}

type contender struct {
	name     string
	newLimit func(throttle.Rate) limit
}

var contenders = []contender{
	{"shaped", func(r throttle.Rate) limit { return newOurLimit(r, throttle.WithShaping()) }},
	{"unshaped", func(r throttle.Rate) limit { return newOurLimit(r) }},
	{"x/time", newXTimeLimit},
}

type ourLimit struct {
	*bucket.Limiter
	opts []throttle.Option
}

func newOurLimit(r throttle.Rate, opts ...throttle.Option) limit {
	return ourLimit{bucket.MustNew(r), opts}
}

func (l ourLimit) limits(d direction) func(net.Conn) (read, write throttle.Limiter) {
	return func(net.Conn) (read, write throttle.Limiter) {
		if d == upload {
			return nil, l.Limiter
		}
		return l.Limiter, nil
	}
}

func (l ourLimit) dial(address string, d direction) (net.Conn, error) {
	return throttle.NewDialFunc(nil, l.limits(d), l.opts...)(context.Background(), "tcp", address)
}

func (l ourLimit) listener(ln net.Listener, d direction) net.Listener {
	return throttle.NewListener(ln, l.limits(d), l.opts...)
}

func (l ourLimit) writer(w io.Writer) io.Writer { return throttle.NewWriter(w, l.Limiter, l.opts...) }

func (l ourLimit) setRate(r throttle.Rate) { testkit.OK(l.SetRate(r)) }
