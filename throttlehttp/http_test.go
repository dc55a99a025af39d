package throttlehttp_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/sys"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

// A pair is the limiters of one end.
type pair struct{ read, write *bucket.Limiter }

func newPair(rate throttle.Rate) pair {
	return pair{testkit.Must(bucket.New(rate)), testkit.Must(bucket.New(rate))}
}

func (p pair) limits(*http.Request) (read, write throttle.Limiter) { return p.read, p.write }

func (p pair) paid(t *testing.T, read, write int) {
	t.Helper()
	testkit.Near(t, "bytes read", p.read.Stats().Bytes, int64(read), 0)
	testkit.Near(t, "bytes written", p.write.Stats().Bytes, int64(write), 0)
}

// A link is a server and a client, each with limits of its own.
type link struct {
	*http.Client
	url            string
	server, client pair
}

func connect(t *testing.T, h2 bool, serverRate, clientRate throttle.Rate, h http.HandlerFunc) link {
	l := link{server: newPair(serverRate), client: newPair(clientRate)}
	s := httptest.NewUnstartedServer(throttlehttp.NewHandler(h, l.server.limits))
	t.Cleanup(s.Close)
	if s.EnableHTTP2 = h2; h2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	l.url, l.Client = s.URL, &http.Client{Transport: throttlehttp.NewTransport(s.Client().Transport, l.client.limits)}
	t.Cleanup(l.CloseIdleConnections)
	return l
}

func onBoth(t *testing.T, test func(t *testing.T, h2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

func body(resp *http.Response) []byte {
	defer func() { testkit.OK(resp.Body.Close()) }()
	return testkit.Must(io.ReadAll(resp.Body))
}

func request(ctx context.Context, method, url string, body io.Reader) *http.Request {
	return testkit.Must(http.NewRequestWithContext(ctx, method, url, body))
}

const fast = 50 * throttle.MB

func TestBodiesAreChargedOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, h2 bool) {
		data := testkit.Data(700_000)
		l := connect(t, h2, fast, fast, func(w http.ResponseWriter, r *http.Request) {
			if _, ok := w.(http.Hijacker); ok == h2 || r.ProtoMajor == 2 != h2 || r.ContentLength != 700_000 {
				t.Errorf("%s, %d bytes, Hijacker %v", r.Proto, r.ContentLength, ok)
			}
			testkit.Must(w.Write(testkit.Must(io.ReadAll(r.Body))[:400_000]))
		})
		upload := bytes.NewReader(data)
		testkit.Must(io.Copy(sha256.New(), upload))
		testkit.Must(upload.Seek(0, io.SeekStart))
		req := request(t.Context(), http.MethodPut, l.url, upload)
		before := req.Body
		resp := testkit.Must(l.Do(req))
		if !bytes.Equal(body(resp), data[:400_000]) || req.Body != before || resp.Request != req {
			t.Error("the bytes differ, or the request was changed")
		}
		l.server.paid(t, 700_000, 400_000)
		l.client.paid(t, 400_000, 700_000)
	})
}

func TestEveryAttemptIsCharged(t *testing.T) {
	upload := func(l link) {
		req := request(t.Context(), http.MethodPut, l.url+"/old", bytes.NewReader(testkit.Data(5000)))
		req.Header.Set("Idempotency-Key", "1")
		body(testkit.Must(l.Do(req)))
	}
	receive := func(r *http.Request) {
		if !bytes.Equal(testkit.Must(io.ReadAll(r.Body)), testkit.Data(5000)) || r.ContentLength != 5000 {
			t.Errorf("a wrong body, of length %d", r.ContentLength)
		}
	}
	onBoth(t, func(t *testing.T, h2 bool) {
		l := connect(t, h2, fast, fast, func(w http.ResponseWriter, r *http.Request) {
			if receive(r); r.URL.Path == "/old" {
				http.Redirect(w, r, "/new", http.StatusTemporaryRedirect)
			}
		})
		upload(l)
		l.client.paid(t, 0, 10_000)
	})
	t.Run("a retry", func(t *testing.T) {
		var calls atomic.Int32
		l := connect(t, false, fast, fast, func(w http.ResponseWriter, r *http.Request) {
			if receive(r); calls.Add(1) == 2 { // only a connection that was used before is retried
				c, _, _ := w.(http.Hijacker).Hijack()
				testkit.OK(c.Close())
			}
		})
		upload(l)
		upload(l)
		l.client.paid(t, 0, 15_000)
	})
}

func TestFilesRangesAndLengths(t *testing.T) {
	data := testkit.Data(throttle.MB)
	path := testkit.File(t, data)
	onBoth(t, func(t *testing.T, h2 bool) {
		l := connect(t, h2, fast, fast, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/page" {
				testkit.Must(io.WriteString(w, "<html>small"))
			} else {
				http.ServeFile(w, r, path)
			}
		})
		req := request(t.Context(), http.MethodGet, l.url, nil)
		req.Header.Set("Range", "bytes=1000-800999")
		if resp := testkit.Must(l.Do(req)); !bytes.Equal(body(resp), data[1000:801_000]) || resp.ContentLength != 800_000 {
			t.Errorf("%s with %d bytes", resp.Status, resp.ContentLength)
		}
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			resp := testkit.Must(l.Do(request(t.Context(), method, l.url+"/page", nil)))
			if body(resp); resp.ContentLength != 11 || !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
				t.Errorf("%s: %v", method, resp.Header)
			}
		}
		l.server.paid(t, 0, 800_011)
	})
}

// A sendfiler is a connection that counts what it is handed in the form that sendfile needs.
type sendfiler struct {
	net.Conn
	handed *atomic.Int64
}

func (s sendfiler) ZeroCopy() *sys.Sink { return sys.NewSink(s) }

func (s sendfiler) ReadFrom(r io.Reader) (int64, error) {
	if lr, ok := r.(*io.LimitedReader); ok {
		if _, ok := lr.R.(syscall.Conn); ok {
			s.handed.Add(lr.N)
		}
	}
	return io.Copy(s.Conn, r)
}

type sendfilers struct {
	net.Listener
	handed atomic.Int64
}

func (l *sendfilers) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return sendfiler{c, &l.handed}, err
}

func TestServeFileKeepsSendfile(t *testing.T) {
	path, bare := testkit.File(t, testkit.Data(3*throttle.MB)), &sendfilers{Listener: testkit.Listen(t)}
	perRequest, perConn := newPair(fast), newPair(fast)
	ln := throttle.NewListener(bare, func(net.Conn) (read, write throttle.Limiter) { return perConn.limits(nil) })
	files := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })
	go func() { _ = http.Serve(ln, throttlehttp.NewHandler(files, perRequest.limits)) }()
	body(testkit.Must(http.Get("http://" + ln.Addr().String())))
	testkit.Within(t, "bytes handed over", bare.handed.Load(), 2_900_000, 3*throttle.MB)
	perRequest.paid(t, 0, 3*throttle.MB)
}

// A flushLog records when a response was flushed.
type flushLog struct {
	*httptest.ResponseRecorder
	at []time.Time
}

func (f *flushLog) Flush() { f.at = append(f.at, time.Now()) }

func TestEventsLeavePromptlyAndBulkAtTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, start := &flushLog{ResponseRecorder: httptest.NewRecorder()}, time.Now()
		throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for _, size := range []int{20, 20, 20, 50_500} {
				testkit.Must(w.Write(make([]byte, size)))
				w.(http.Flusher).Flush()
				time.Sleep(time.Second)
			}
		}), newPair(10*throttle.KB).limits).ServeHTTP(log, httptest.NewRequest(http.MethodGet, "/", nil))
		for i, want := range []time.Duration{2, 1002, 2002, 8002} {
			testkit.Near(t, "time of a flush", log.at[i].Sub(start), want*time.Millisecond, 0)
		}
	})
}

func TestAFlushedEventArrivesWhileTheHandlerRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, h2 bool) {
		seen := make(chan string)
		l := connect(t, h2, 10*throttle.KB, 10*throttle.KB, func(w http.ResponseWriter, _ *http.Request) {
			for i := range 3 {
				event := fmt.Sprintf("data: %13d\n", i)
				testkit.Must(io.WriteString(w, event))
				testkit.OK(http.NewResponseController(w).Flush())
				if got := <-seen; got != event {
					t.Errorf("got %q, want %q", got, event)
				}
			}
		})
		resp := testkit.Must(l.Do(request(testkit.For(t, time.Minute), http.MethodGet, l.url, nil)))
		for in := bufio.NewScanner(resp.Body); in.Scan(); {
			seen <- in.Text() + "\n"
		}
		close(seen)
		testkit.OK(resp.Body.Close())
	})
}

func TestAServersWaitEnds(t *testing.T) {
	soon := func() time.Time { return time.Now().Add(20 * time.Millisecond) }
	for name, c := range map[string]struct {
		wait func(http.ResponseWriter, *http.Request, func()) error
		want error
	}{
		"when the client leaves": {func(w http.ResponseWriter, r *http.Request, leave func()) error {
			testkit.Must(io.ReadAll(r.Body))
			time.AfterFunc(20*time.Millisecond, leave)
			_, err := w.Write(make([]byte, throttle.MB))
			return err
		}, context.Canceled},
		"at a write deadline": {func(w http.ResponseWriter, _ *http.Request, _ func()) error {
			testkit.OK(http.NewResponseController(w).SetWriteDeadline(soon()))
			_, err := w.Write(make([]byte, throttle.MB))
			return err
		}, os.ErrDeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, h2 bool) {
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				done := make(chan error)
				l := connect(t, h2, fast, fast, func(w http.ResponseWriter, r *http.Request) { done <- c.wait(w, r, leave) })
				l.server.write.Pause()
				go func() { _, _ = l.Do(request(ctx, http.MethodPut, l.url, strings.NewReader("x"))) }()
				// HTTP/2 resets the stream at the deadline, which may end the context first.
				if err := <-done; !errors.Is(err, c.want) && (!h2 || !errors.Is(err, context.Canceled)) {
					t.Errorf("the wait ended with %v, want %v", err, c.want)
				}
			})
		})
	}
	t.Run("at a read deadline", func(t *testing.T) {
		l := connect(t, false, fast, fast, func(w http.ResponseWriter, r *http.Request) {
			testkit.OK(http.NewResponseController(w).SetReadDeadline(soon()))
			if _, err := io.ReadAll(r.Body); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("ReadAll = %v", err)
			}
		})
		l.server.read.Pause()
		body(testkit.Must(l.Post(l.url, "", strings.NewReader("x"))))
	})
}

func TestAClientsWaitEndsWithItsTimeout(t *testing.T) {
	onBoth(t, func(t *testing.T, h2 bool) {
		l := connect(t, h2, fast, fast, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, "x")
		})
		l.Timeout = 100 * time.Millisecond
		l.client.read.Pause()
		l.client.write.Pause()
		for _, upload := range []io.Reader{nil, strings.NewReader("x")} {
			resp, err := l.Post(l.url, "", upload)
			if err == nil {
				_, err = io.ReadAll(resp.Body)
				_ = resp.Body.Close() // on HTTP/2 this may repeat the timeout
			}
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the wait ended with %v", err)
			}
		}
	})
}

// echo upgrades the connection, and goes on after the handler has returned.
func echo(w http.ResponseWriter, _ *http.Request) {
	c, buf, err := http.NewResponseController(w).Hijack()
	testkit.OK(err)
	testkit.Must(buf.WriteString(switching))
	testkit.OK(buf.Flush())
	go func() {
		ahead := testkit.Must(buf.Peek(buf.Reader.Buffered()))
		testkit.Must(io.Copy(c, io.MultiReader(bytes.NewReader(ahead), c)))
		testkit.OK(c.Close())
	}()
}

const switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n"

func TestAnUpgradedConnectionKeepsItsLimits(t *testing.T) {
	l, data := connect(t, false, fast, fast, echo), testkit.Data(20_000)
	ctx, cancel := context.WithCancel(t.Context())
	req := request(ctx, http.MethodGet, l.url, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp := testkit.Must(l.Do(req))
	cancel()
	testkit.Must(resp.Body.(io.Writer).Write(data))
	testkit.OK(resp.Body.(interface{ CloseWrite() error }).CloseWrite())
	if !bytes.Equal(body(resp), data) {
		t.Error("the bytes differ")
	}
	l.server.paid(t, 20_000, 20_000+len(switching))
	l.client.paid(t, 20_000, 20_000)
}

func TestHijackKeepsWhatWasReadAhead(t *testing.T) {
	l := connect(t, false, fast, fast, echo)
	c := testkit.Must(net.Dial("tcp", strings.TrimPrefix(l.url, "http://")))
	defer func() { testkit.OK(c.Close()) }()
	testkit.Must(io.WriteString(c, "GET / HTTP/1.1\r\nHost: a\r\n\r\nearly"))
	testkit.OK(c.(*net.TCPConn).CloseWrite())
	if got := string(testkit.Must(io.ReadAll(c))); got != switching+"early" {
		t.Errorf("got %q", got)
	}
	l.server.paid(t, 5, 5+len(switching))
}

// deadlined is a response that accepts deadlines.
type deadlined struct{ *httptest.ResponseRecorder }

func (deadlined) SetWriteDeadline(time.Time) error { return nil }

func TestAFinishedRequestIsNotKeptForItsDeadline(t *testing.T) {
	w := deadlined{httptest.NewRecorder()}
	throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		testkit.OK(http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Hour)))
	}), newPair(fast).limits).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	response := weak.Make(w.ResponseRecorder)
	testkit.Eventually(t, "it is collected", func() bool { runtime.GC(); return response.Value() == nil })
}

func TestADirectionWithoutALimitOutlivesTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := httptest.NewRecorder()
	throttlehttp.NewHandler(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "too late") }),
		func(*http.Request) (read, write throttle.Limiter) { return newPair(fast).read, nil },
	).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	if w.Body.String() != "too late" {
		t.Errorf("the body is %q", w.Body)
	}
}
