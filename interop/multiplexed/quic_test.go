package multiplexed

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

// quicPair returns both ends of a QUIC stream on loopback.
func quicPair(t *testing.T) (near, far streamConn) {
	donor := httptest.NewTLSServer(nil) // for its certificate
	donor.Close()
	roots, protos := donor.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs, []string{"test"}
	ln := testkit.Must(quic.ListenAddr("127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates, NextProtos: protos}, nil))
	t.Cleanup(func() { _ = ln.Close() })
	near.conn = testkit.Must(quic.DialAddr(t.Context(), ln.Addr().String(), &tls.Config{RootCAs: roots, NextProtos: protos}, nil))
	t.Cleanup(func() { _ = near.conn.CloseWithError(0, "") })
	near.Stream = testkit.Must(near.conn.OpenStream())
	testkit.Must(near.Write([]byte{0})) // a peer learns of a stream from its first byte
	far.conn = testkit.Must(ln.Accept(t.Context()))
	far.Stream = testkit.Must(far.conn.AcceptStream(t.Context()))
	testkit.Must(io.ReadFull(far, make([]byte, 1)))
	return near, far
}

func TestAQUICStreamIsPacedFromItsFirstByte(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(c streamConn, read, write throttle.Limiter) io.ReadWriteCloser{
		"stream": func(c streamConn, r, w throttle.Limiter) io.ReadWriteCloser { return limitQUIC(c.Stream, r, w) },
		"conn":   func(c streamConn, r, w throttle.Limiter) io.ReadWriteCloser { return throttle.NewConn(c, r, w) },
	} {
		t.Run(name+" write", func(t *testing.T) {
			t.Parallel()
			near, far := quicPair(t)
			wantPaced(t, wrap(near, nil, bucket.MustNew(rate)), far)
		})
		t.Run(name+" read", func(t *testing.T) {
			t.Parallel()
			near, far := quicPair(t)
			wantPaced(t, near, wrap(far, bucket.MustNew(rate), nil))
		})
	}
}

// wantPaced sends 1.5 s of the rate in one write.
func wantPaced(t *testing.T, w io.WriteCloser, r io.Reader) {
	data, start := testkit.Data(rate*3/2), time.Now()
	go func() {
		_, _ = w.Write(data)
		_ = w.Close()
	}()
	got := make([]byte, len(data))
	n := testkit.Must(r.Read(got))
	first := time.Since(start)
	got = append(got[:n], testkit.Must(io.ReadAll(r))...)
	speed := float64(len(got)) / time.Since(start).Seconds()
	t.Logf("first %d bytes after %v; %.0f B/s", n, first, speed)
	if !bytes.Equal(got, data) {
		t.Errorf("got %d bytes that differ from the %d sent", len(got), len(data))
	}
	testkit.Within(t, "time to the first byte", first, 0, 700*time.Millisecond)
	testkit.Within(t, "bytes in the first read", n, 1, rate/2)
	testkit.Within(t, "rate", speed, 0.5*rate, 1.15*rate)
}
