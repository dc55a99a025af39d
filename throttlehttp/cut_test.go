package throttlehttp_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

// A quota grants a number of bytes at once, and then calls spent for its error.
type quota struct {
	left  atomic.Int64
	spent func(context.Context) error
}

func newQuota(n int, spent func(context.Context) error) *quota {
	q := &quota{spent: spent}
	q.left.Store(int64(n))
	return q
}

func (q *quota) Take(ctx context.Context, n int) (int, error) {
	left := int(q.left.Load())
	if left == 0 {
		return 0, q.spent(ctx)
	}
	q.left.Add(-int64(min(n, left)))
	return min(n, left), nil
}
func (*quota) Charge(int) {}
func (*quota) Refund(int) {}
func (*quota) Chunk() int { return 64 * throttle.KiB }

func (q *quota) onWrite(*http.Request) (read, write throttle.Limiter) { return nil, q }
func (q *quota) onRead(*http.Request) (read, write throttle.Limiter)  { return q, nil }

func refuse(context.Context) error    { return errors.New("no quota") }
func block(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

func serve(t *testing.T, h2 bool, h http.Handler) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	t.Cleanup(s.Close)
	if s.EnableHTTP2 = h2; h2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	return s
}

// readAll returns the status and body of a response, and the first error.
func readAll(resp *http.Response, err error) (int, []byte, error) {
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	got, err := io.ReadAll(resp.Body)
	return resp.StatusCode, got, err
}

func wantFailure(t *testing.T, resp *http.Response, err error) {
	t.Helper()
	if status, got, err := readAll(resp, err); err == nil && status != http.StatusServiceUnavailable {
		t.Errorf("status %d with %d bytes and no error", status, len(got))
	}
}

type opaque struct{ http.ResponseWriter }

type unwrappable struct{ http.ResponseWriter }

func (w unwrappable) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func swallowPanic() { _ = recover() }

const cutSize = 200_000

func writeLong(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, cutSize)) }

func TestACutResponseFailsAtTheClient(t *testing.T) {
	path := testkit.File(t, testkit.Data(cutSize))
	senders := map[string]http.HandlerFunc{
		"Write": writeLong,
		"ReadFrom": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.(io.ReaderFrom).ReadFrom(bytes.NewReader(make([]byte, cutSize)))
		},
		"file": func(w http.ResponseWriter, _ *http.Request) {
			f := testkit.Must(os.Open(path))
			_, _ = io.Copy(w, f)
			testkit.OK(f.Close())
		},
		"flushed, then a panic": func(w http.ResponseWriter, _ *http.Request) {
			for {
				if _, err := w.Write(make([]byte, 100)); err != nil {
					panic(http.ErrAbortHandler)
				}
				w.(http.Flusher).Flush()
			}
		},
	}
	outers := map[string]func(http.Handler, http.ResponseWriter, *http.Request){
		"nothing": http.Handler.ServeHTTP,
		"recovery, Unwrap": func(h http.Handler, w http.ResponseWriter, r *http.Request) {
			defer func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) }()
			defer swallowPanic()
			h.ServeHTTP(unwrappable{w}, r)
		},
		"recovery, no Unwrap": func(h http.Handler, w http.ResponseWriter, r *http.Request) {
			defer swallowPanic()
			h.ServeHTTP(opaque{w}, r)
		},
		"no Unwrap": func(h http.Handler, w http.ResponseWriter, r *http.Request) { h.ServeHTTP(opaque{w}, r) },
	}
	onBoth(t, func(t *testing.T, h2 bool) {
		mux := http.NewServeMux()
		s := serve(t, h2, mux)
		var cases int
		try := func(name string, h http.HandlerFunc) {
			cases++
			route := fmt.Sprint("/", cases)
			mux.Handle(route, h)
			t.Run(name, func(t *testing.T) {
				resp, err := s.Client().Get(s.URL + route)
				wantFailure(t, resp, err)
			})
		}
		for senderName, send := range senders {
			for _, cause := range []string{"context", "limiter", "deadline"} {
				for outerName, outer := range outers {
					for _, sent := range []int{0, 100, 70_000} {
						if (cause == "deadline" && strings.HasSuffix(outerName, "no Unwrap")) || (sent > 100 && senderName[:2] == "fl") {
							continue
						}
						name := fmt.Sprintf("%s/%s/%s/%d", senderName, cause, outerName, sent)
						try(name, func(w http.ResponseWriter, r *http.Request) {
							outer(cutAfter(sent, cause, send), w, r)
						})
					}
				}
			}
		}
		try("recovery, no Unwrap, before any byte", func(w http.ResponseWriter, r *http.Request) {
			defer swallowPanic()
			cutAfter(0, "limiter", writeLong).ServeHTTP(opaque{w}, r)
		})
		try("recovery and TimeoutHandler, before any byte", func(w http.ResponseWriter, r *http.Request) {
			defer swallowPanic()
			http.TimeoutHandler(cutAfter(0, "limiter", writeLong), time.Hour, "").ServeHTTP(w, r)
		})
		try("begun by outer middleware", func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			cutAfter(0, "limiter", writeLong).ServeHTTP(w, r)
		})
	})
}

// cutAfter limits next so that its response is cut after sent bytes.
func cutAfter(sent int, cause string, next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		var limited http.ResponseWriter
		q := newQuota(sent, func(wait context.Context) error {
			switch cause {
			case "limiter":
				return refuse(wait)
			case "deadline":
				_ = http.NewResponseController(limited).SetWriteDeadline(time.Now().Add(time.Millisecond))
			default:
				cancel()
			}
			return block(wait)
		})
		throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			limited = w
			next(w, r)
		}), q.onWrite).ServeHTTP(w, r.WithContext(ctx))
	})
}

func TestACutShowsOnHTTP10AndAfterAHalfClose(t *testing.T) {
	for _, proto := range []string{"HTTP/1.0", "HTTP/1.1"} {
		for _, secure := range []bool{false, true} {
			for _, sent := range []int{0, 100, 70_000} {
				t.Run(fmt.Sprintf("%s/TLS %v/%d", proto, secure, sent), func(t *testing.T) {
					if proto == "HTTP/1.0" && sent == 70_000 { // the reset comes between two reads of the body
						testkit.NeedsResets(t)
					}
					h := throttlehttp.NewHandler(http.HandlerFunc(writeLong), newQuota(sent, block).onWrite)
					s := serve(t, secure, h)
					c := testkit.Must(net.Dial("tcp", s.Listener.Addr().String()))
					if secure {
						roots := s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
						c = tls.Client(c, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
					}
					defer func() { _ = c.Close() }()
					testkit.Must(io.WriteString(c, "GET / "+proto+"\r\nHost: a\r\n\r\n"))
					testkit.OK(c.(interface{ CloseWrite() error }).CloseWrite())
					resp, err := http.ReadResponse(bufio.NewReader(c), nil)
					wantFailure(t, resp, err)
				})
			}
		}
	}
}

func TestTimeoutHandlerStillAnswers(t *testing.T) {
	onBoth(t, func(t *testing.T, h2 bool) {
		for _, timeout := range []time.Duration{0, 5 * time.Millisecond} {
			h := throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(http.StatusOK)
				writeLong(w, r)
			}), newQuota(100, block).onWrite)
			s := serve(t, h2, http.TimeoutHandler(h, timeout, "late"))
			status, got, err := readAll(s.Client().Get(s.URL))
			if status != http.StatusServiceUnavailable || string(got) != "late" || err != nil {
				t.Errorf("after %v: %d %q %v", timeout, status, got, err)
			}
		}
	})
}

// http.TimeoutHandler chooses at random if it finds both its timeout and a panic.
func TestThePanicComesAfterATimeoutHasBeenSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var ended atomic.Bool
		go func() {
			defer ended.Store(true)
			defer swallowPanic()
			h := throttlehttp.NewHandler(http.HandlerFunc(writeLong), newQuota(1000, block).onWrite)
			h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		}()
		<-ctx.Done()
		synctest.Wait()
		if ended.Load() {
			t.Error("the handler panicked at the moment of the timeout")
		}
		time.Sleep(time.Second)
	})
}

func TestWhatTheLimitDidNotCutIsLeftAlone(t *testing.T) {
	copyFrom := func(w http.ResponseWriter, r io.Reader) { _, _ = w.(io.ReaderFrom).ReadFrom(r) }
	for name, after := range map[string]func(w http.ResponseWriter, cancel func()){
		"the context ends after the body": func(_ http.ResponseWriter, cancel func()) { cancel() },
		"an empty write":                  func(w http.ResponseWriter, cancel func()) { cancel(); _, _ = w.Write(nil) },
		"a source fails with the context": func(w http.ResponseWriter, cancel func()) {
			cancel()
			copyFrom(w, iotest.ErrReader(context.Canceled))
		},
		"a file fails": func(w http.ResponseWriter, _ func()) {
			f := testkit.Must(os.OpenFile(testkit.File(t, testkit.Data(10)), os.O_WRONLY, 0))
			copyFrom(w, io.LimitReader(f, 10))
			testkit.OK(f.Close())
		},
		"a socket fails": func(w http.ResponseWriter, _ func()) {
			c := testkit.Must(net.Dial("tcp", testkit.Listen(t).Addr().String()))
			testkit.OK(c.SetReadDeadline(time.Unix(1, 0)))
			copyFrom(w, c)
			testkit.OK(c.Close())
		},
		"the server refuses a write": func(w http.ResponseWriter, _ func()) { _, _ = io.WriteString(w, "refuse") },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			w := refusing{httptest.NewRecorder()}
			req := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
			throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				testkit.Must(io.WriteString(w, "whole"))
				after(w, cancel)
			}), newQuota(100, refuse).onWrite).ServeHTTP(w, req)
			if w.Code != http.StatusOK || w.Body.String() != "whole" {
				t.Errorf("%d %q", w.Code, w.Body)
			}
		})
	}
}

type refusing struct{ *httptest.ResponseRecorder }

func (w refusing) Write(p []byte) (int, error) {
	if string(p) == "refuse" {
		return 0, http.ErrContentLength
	}
	return w.ResponseRecorder.Write(p)
}

func TestAStatusThatNeedsNoBodyStands(t *testing.T) {
	onBoth(t, func(t *testing.T, h2 bool) {
		for _, want := range []int{http.StatusNoContent, http.StatusBadRequest, http.StatusGatewayTimeout} {
			answer := func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", want) }
			s := serve(t, h2, cutAfter(0, "context", answer))
			if status, _, err := readAll(s.Client().Get(s.URL)); status != want || err != nil {
				t.Errorf("got %d and %v, want %d", status, err, want)
			}
		}
	})
}

func TestACutBodyNeverReadsAsEOF(t *testing.T) {
	hangUp := func() *quota { return newQuota(100, func(context.Context) error { return io.EOF }) }
	long := func() io.Reader { return struct{ io.Reader }{strings.NewReader(strings.Repeat("x", cutSize))} }
	drains := map[string]func(io.Reader) error{
		"Read": func(r io.Reader) error { _, err := io.ReadAll(r); return err },
		"Copy": func(r io.Reader) error { _, err := io.Copy(io.Discard, r); return err },
	}
	onBoth(t, func(t *testing.T, h2 bool) {
		for name, drain := range drains {
			result := make(chan error, 2)
			receive := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { result <- drain(r.Body) })
			s := serve(t, h2, throttlehttp.NewHandler(receive, hangUp().onRead))
			_, _, _ = readAll(s.Client().Post(s.URL, "", long()))
			if <-result == nil {
				t.Errorf("%s: a request looks whole to the handler", name)
			}

			s = serve(t, h2, receive)
			c := &http.Client{Transport: throttlehttp.NewTransport(s.Client().Transport, hangUp().onWrite)}
			if _, _, err := readAll(c.Post(s.URL, "", long())); err == nil {
				t.Errorf("%s: an upload succeeded", name)
			}

			s = serve(t, h2, http.HandlerFunc(writeLong))
			c = &http.Client{Transport: throttlehttp.NewTransport(s.Client().Transport, hangUp().onRead)}
			resp := testkit.Must(c.Get(s.URL))
			if drain(resp.Body) == nil {
				t.Errorf("%s: a download looks whole", name)
			}
			_ = resp.Body.Close()
		}
	})
}

func TestACutIsFinalAndADirectCallerLearnsOfIt(t *testing.T) {
	q, w := newQuota(2, refuse), httptest.NewRecorder()
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) || w.Body.String() != "ab" {
			t.Errorf("the body is %q, and the panic %v", w.Body, err)
		}
	}()
	throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ab")
		_, _ = io.WriteString(w, "c")
		q.left.Store(100)
		_, _ = io.WriteString(w, "def")
	}), q.onWrite).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
}

func TestACutResponseLeavesNoUploadedFiles(t *testing.T) {
	const form = "--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\ndata\r\n--b--\r\n"
	dir, done := t.TempDir(), make(chan struct{})
	t.Setenv("TMPDIR", dir)
	h := cutAfter(100, "limiter", func(w http.ResponseWriter, r *http.Request) {
		testkit.OK(r.ParseMultipartForm(0))
		testkit.Must(w.Write(make([]byte, 100)))
		w.(http.Flusher).Flush() // with nothing left to flush, the abort needs a hijack
		writeLong(w, r)
	})
	s := serve(t, false, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(done)
		h.ServeHTTP(w, r)
	}))
	resp, err := s.Client().Post(s.URL, "multipart/form-data; boundary=b", strings.NewReader(form))
	wantFailure(t, resp, err)
	<-done
	if left := testkit.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
