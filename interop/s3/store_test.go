package s3

import (
	"bufio"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A store is as much of S3 as the SDKs need to upload one object in parts and to download it. It checks no signatures.
type store struct {
	encoding string               // the object's Content-Encoding
	onPart   func()               // called when the headers of a part have come
	wire     func(received int64) // called after each read of a request body, with the bytes of all bodies so far

	mu       sync.Mutex
	refusals map[int]int // by part number, the status with which its first attempt is refused after it is read
	object   []byte
	parts    map[int][]byte
	attempts int   // at parts
	received int64 // bytes in all request bodies
}

// serve starts a server that closes with the test.
func serve(t *testing.T, scheme string, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	t.Cleanup(server.Close)
	if scheme == "http" {
		server.Start()
		return server
	}
	server.StartTLS()
	// minio.DefaultTransport trusts the certificates in this file.
	t.Setenv("SSL_CERT_FILE", testkit.File(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return server
}

// Write counts bytes of request bodies as they arrive.
func (s *store) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received += int64(len(p))
	if s.wire != nil {
		s.wire(s.received)
	}
	return len(p), nil
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	part, _ := strconv.Atoi(r.URL.Query().Get("partNumber"))
	if part > 0 && s.onPart != nil {
		s.onPart()
	}
	body, err := io.ReadAll(io.TeeReader(r.Body, s))
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && strings.HasPrefix(r.Header.Get("X-Amz-Content-Sha256"), "STREAMING-") {
		body, err = decodeChunks(body)
	}
	w.Header().Set("ETag", `"tag"`)
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case r.URL.Query().Has("uploads"):
		s.parts = map[int][]byte{}
		_, _ = io.WriteString(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
	case part > 0:
		s.attempts++
		if status, refuse := s.refusals[part]; refuse {
			delete(s.refusals, part)
			w.WriteHeader(status)
			return
		}
		s.parts[part] = body
	case r.Method == http.MethodPost:
		for _, number := range slices.Sorted(maps.Keys(s.parts)) {
			s.object = append(s.object, s.parts[number]...)
		}
		_, _ = io.WriteString(w, "<CompleteMultipartUploadResult><Bucket>files</Bucket></CompleteMultipartUploadResult>")
	case r.Method == http.MethodPut:
		s.object = body
	default:
		if s.encoding != "" {
			w.Header().Set("Content-Encoding", s.encoding)
		}
		w.Header().Set("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
		w.Header().Set("Content-Length", strconv.Itoa(len(s.object)))
		_, _ = w.Write(s.object)
	}
}

// check fails the test unless the store holds want, and returns its counts.
func (s *store) check(t *testing.T, want []byte) (attempts int, received int64) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !bytes.Equal(s.object, want) {
		t.Errorf("the stored object of %d bytes differs from the %d that were sent", len(s.object), len(want))
	}
	return s.attempts, s.received
}

// decodeChunks undoes the aws-chunked encoding, in which the SDKs send signatures and checksums with the data.
func decodeChunks(body []byte) ([]byte, error) {
	var data bytes.Buffer
	for r := bufio.NewReader(bytes.NewReader(body)); ; {
		line, err := r.ReadString('\n')
		if err != nil {
			return nil, err
		}
		var size int64
		if _, err := fmt.Sscanf(line, "%x", &size); err != nil || size == 0 {
			return data.Bytes(), err
		}
		if _, err := io.CopyN(&data, r, size); err != nil {
			return nil, err
		}
		if _, err := r.Discard(len("\r\n")); err != nil {
			return nil, err
		}
	}
}
