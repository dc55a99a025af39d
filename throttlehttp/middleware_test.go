package throttlehttp_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

// A forwarder is the writer of middleware that only watches, as one that logs does.
type forwarder struct{ http.ResponseWriter }

func (f forwarder) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func (f forwarder) ReadFrom(r io.Reader) (int64, error) {
	return f.ResponseWriter.(io.ReaderFrom).ReadFrom(r)
}

// A compressor keeps the header back until its first write, and takes a ReadFrom for the rest of the body.
type compressor struct {
	http.ResponseWriter
	out *gzip.Writer
}

func (c compressor) Unwrap() http.ResponseWriter { return c.ResponseWriter }
func (compressor) WriteHeader(int)               {}

func (c compressor) Write(p []byte) (int, error) {
	c.Header().Del("Content-Length")
	c.Header().Set("Content-Encoding", "gzip")
	return c.out.Write(p)
}

func (c compressor) ReadFrom(r io.Reader) (int64, error) {
	defer func() { _ = c.out.Close() }()
	return io.Copy(struct{ io.Writer }{c}, r)
}

func TestSendfileIsKeptBehindMiddlewareThatForwardsReadFrom(t *testing.T) {
	t.Parallel()
	data := testkit.Data(3 * throttle.MB)
	path, limits := testkit.File(t, data), newPair(fast)
	files := throttlehttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, path)
	}), limits.limits)
	for name, c := range map[string]struct {
		serve       http.HandlerFunc
		least, most int64
	}{
		"one layer": {func(w http.ResponseWriter, r *http.Request) {
			files.ServeHTTP(forwarder{w}, r)
		}, 2_900_000, 3_000_000},
		"two layers": {func(w http.ResponseWriter, r *http.Request) {
			files.ServeHTTP(forwarder{forwarder{w}}, r)
		}, 2_900_000, 3_000_000},
		"a compressor": {func(w http.ResponseWriter, r *http.Request) {
			out := testkit.Must(gzip.NewWriterLevel(w, gzip.NoCompression))
			defer func() { _ = out.Close() }()
			files.ServeHTTP(forwarder{compressor{w, out}}, r)
		}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			server, paid := httptest.NewUnstartedServer(c.serve), limits.write.Stats().Bytes
			bare := &sendfilers{Listener: server.Listener}
			server.Listener = bare
			server.Start()
			got, err := io.ReadAll(testkit.Must(server.Client().Get(server.URL)).Body)
			server.Close()
			if err != nil || !bytes.Equal(got, data) {
				t.Errorf("got %d bytes, and %v", len(got), err)
			}
			testkit.Within(t, "bytes handed over", bare.handed.Load(), c.least, c.most)
			testkit.Near(t, "bytes paid for", limits.write.Stats().Bytes-paid, int64(len(data)), 0)
		})
	}
}
