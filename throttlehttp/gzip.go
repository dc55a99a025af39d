package throttlehttp

import (
	"bufio"
	"compress/gzip"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/throttle/throttle"
)

// addsGzip reports whether base is known to ask for gzip on behalf of req, and to decompress the response.
func addsGzip(base http.RoundTripper, req *http.Request) bool {
	switch base := base.(type) {
	case *transport:
		return addsGzip(base.base, req)
	case *http.Transport:
		// Base rejects a request without a URL or a header, and gives other schemes to other round trippers.
		if req.URL == nil || req.Header == nil || (req.URL.Scheme != "http" && req.URL.Scheme != "https") {
			return false
		}
		return !base.DisableCompression && req.Method != http.MethodHead &&
			len(req.Header["Accept-Encoding"]) == 0 && len(req.Header["Range"]) == 0
	}
	return false
}

// hasGzipBody reports whether an http.Transport would decompress resp. It leaves a response that ended with its header.
func hasGzipBody(resp *http.Response) bool {
	return strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") && !endedWithHeader(resp.Body)
}

// decompress changes resp as an http.Transport does when it asked for gzip.
func decompress(resp *http.Response) {
	resp.Body = &gzipBody{compressed: resp.Body}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	resp.ContentLength = -1
	resp.Uncompressed = true
}

// A gzipBody reads nothing before its first Read, so that RoundTrip returns with the header.
type gzipBody struct {
	compressed io.ReadCloser
	closed     atomic.Bool // not under mu, because Close must end a Read that waits

	mu      sync.Mutex
	plain   *gzip.Reader
	openErr error
}

func (b *gzipBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Load() {
		return 0, net.ErrClosed
	}
	if b.plain == nil && b.openErr == nil {
		// The buffer of gzip itself would call the limiter for every 4 KiB.
		b.plain, b.openErr = gzip.NewReader(bufio.NewReaderSize(b.compressed, 32*throttle.KiB))
	}
	if b.openErr != nil {
		return 0, b.openErr
	}
	return b.plain.Read(p)
}

func (b *gzipBody) Close() error {
	b.closed.Store(true)
	return b.compressed.Close()
}
