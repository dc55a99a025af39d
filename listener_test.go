package throttle_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestListenerAndDialerLimitEachDirection(t *testing.T) {
	data := testkit.Data(300_000)
	served, dialed, sent := newBucket(50*throttle.MB), newBucket(50*throttle.MB), newBucket(throttle.MB)
	ln := throttle.NewListener(testkit.Listen(t), func(net.Conn) (read, write throttle.Limiter) { return nil, served })
	go func() {
		_ = http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }))
	}()
	client := http.Client{Transport: &http.Transport{
		DialContext: throttle.NewDialFunc(nil, func(net.Conn) (read, write throttle.Limiter) { return dialed, sent }),
	}}
	defer client.CloseIdleConnections()
	resp := testkit.Must(client.Get("http://" + ln.Addr().String()))
	if !bytes.Equal(testkit.Must(io.ReadAll(resp.Body)), data) {
		t.Error("the bytes differ")
	}
	testkit.OK(resp.Body.Close())
	testkit.Within(t, "bytes served", served.Stats().Bytes, 300_000, 301_000)
	testkit.Within(t, "bytes received", dialed.Stats().Bytes, 300_000, 301_000)
	testkit.Within(t, "bytes sent", sent.Stats().Bytes, 30, 1000)
}

func TestListenerAndDialerPassErrorsOn(t *testing.T) {
	ln := throttle.NewListener(testkit.Listen(t), nil)
	dial := throttle.NewDialFunc(nil, nil)
	ctx, cancel := context.WithCancel(t.Context())
	c := testkit.Must(dial(ctx, "tcp", ln.Addr().String()))
	cancel()
	testkit.Must(c.Write([]byte("the dial's context is over")))
	testkit.OK(errors.Join(c.Close(), ln.Close()))
	if c, err := ln.Accept(); c != nil || !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept = %v, %v", c, err)
	}
	if c, err := dial(ctx, "tcp", ln.Addr().String()); c != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("dial = %v, %v", c, err)
	}
}
