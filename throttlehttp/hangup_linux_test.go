package throttlehttp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

var upload = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 20000\r\n\r\n" + strings.Repeat("x", 20_000)

// A step is what a handler does.
type step func(http.ResponseWriter, *http.Request) error

func readBody(_ http.ResponseWriter, r *http.Request) error {
	_, err := io.Copy(io.Discard, r.Body)
	return err
}

func writeBody(w http.ResponseWriter, _ *http.Request) error {
	_, err := w.Write(make([]byte, 20_000))
	return err
}

// A pending is one request whose handler has begun, behind middleware.
type pending struct {
	server   *httptest.Server
	client   *net.TCPConn
	requests io.Writer  // client, or TLS on top of it
	result   chan error // of the handler
}

func begin(t *testing.T, limits pair, secure bool, text string, run step) pending {
	begun, e := make(chan struct{}, 2), pending{result: make(chan error, 2)}
	limited := throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		begun <- struct{}{}
		e.result <- run(w, r)
	}), limits.limits)
	e.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limited.ServeHTTP(forwarder{w}, r)
	}))
	e.client = testkit.Must(net.Dial("tcp", e.server.Listener.Addr().String())).(*net.TCPConn)
	e.requests = e.client
	if secure {
		e.server.StartTLS()
		config := e.server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		config.ServerName = "127.0.0.1"
		e.requests = tls.Client(e.client, config)
	} else {
		e.server.Start()
	}
	t.Cleanup(func() {
		limits.read.Resume()
		limits.write.Resume()
		_ = e.client.Close()
		e.server.Close()
	})
	testkit.Must(io.WriteString(e.requests, text))
	<-begun
	return e
}

var errStillWaiting = errors.New("the handler still waits")

func (e pending) await(d time.Duration) error {
	select {
	case err := <-e.result:
		return err
	case <-time.After(d):
		return errStillWaiting
	}
}

func TestAPausedHandlerReturnsWhenItsConnectionEnds(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup // not subtests, of which only a few would wait at a time
	for doing, c := range map[string]struct {
		text, next string
		run        step
	}{
		"reading":                           {upload, "", readBody},
		"answering an unread body":          {upload, "", writeBody},
		"answering the first of a pipeline": {"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "GET /", writeBody},
	} {
		for how, end := range map[string]func(pending) error{
			"the client closes": func(e pending) error { return e.client.Close() },
			"the client resets": func(e pending) error { return errors.Join(e.client.SetLinger(0), e.client.Close()) },
			"the server closes": func(e pending) error { return e.server.Config.Close() },
		} {
			for _, secure := range []bool{false, true} {
				wg.Go(func() {
					limits := newPair(throttle.MB)
					limits.read.Pause()
					limits.write.Pause()
					e := begin(t, limits, secure, c.text, c.run)
					testkit.Must(io.WriteString(e.requests, c.next))
					if err := e.await(1200 * time.Millisecond); !errors.Is(err, errStillWaiting) {
						t.Errorf("%s, TLS %v: %v while the connection was open", doing, secure, err)
						return
					}
					testkit.OK(end(e))
					if err := e.await(10 * time.Second); !errors.Is(err, context.Canceled) {
						t.Errorf("%s, TLS %v, %s: %v", doing, secure, how, err)
					}
				})
			}
		}
	}
	wg.Go(func() {
		limits := newPair(10 * throttle.KB)
		limits.write.Pause()
		e := begin(t, limits, false, upload, readBody)
		testkit.OK(e.client.Close())
		if err := e.await(20 * time.Second); err != nil {
			t.Errorf("an upload that was not paused ended with its client: %v", err)
		}
	})
	wg.Wait()
}
