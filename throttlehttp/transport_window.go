package throttlehttp

import (
	"maps"
	"math/bits"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/throttle/throttle"
)

const (
	// minWindow holds one DATA frame of the default size.
	minWindow = 16 * throttle.KiB
	// defaultWindow is the stream window that net/http gives a client.
	defaultWindow = 4 * throttle.MiB
)

// windowFor returns the HTTP/2 stream window for a rate: the power of two that holds 0.75 to 1.5 s of it. A server
// sends a whole window before any of it is read, and at most one window in each round trip. So the first second brings
// at most 2.5 times the rate, and a satellite's round trip of 600 ms still allows all of it.
func windowFor(rate int64) int {
	rate = min(max(rate, minWindow), defaultWindow)
	return 1 << (bits.Len64(uint64(rate+rate/2)) - 1)
}

// A windowSet has a copy of base for each stream window in use, since net/http sets the window for a whole transport.
type windowSet struct {
	base *http.Transport

	mu       sync.Mutex
	byWindow map[int]*http.Transport
}

// latestSet lets all callers of NewTransport share connections, as the users of http.DefaultTransport do.
var latestSet atomic.Pointer[windowSet]

// windowSetOf returns the shared set for base, or nil if base is not an *http.Transport.
func windowSetOf(base http.RoundTripper) *windowSet {
	plain, ok := base.(*http.Transport)
	if !ok {
		return nil
	}
	for {
		set := latestSet.Load()
		if set != nil && set.base == plain {
			return set
		}
		latestSet.CompareAndSwap(set, &windowSet{base: plain, byWindow: map[int]*http.Transport{}})
	}
}

// choose returns the transport for a request whose response is limited by read.
func (s *windowSet) choose(req *http.Request, read throttle.Limiter) *http.Transport {
	window := windowFor(int64(throttle.StateOf(read).Rate))
	// A copy lacks the schemes that were added with RegisterProtocol.
	if window == defaultWindow || req.URL == nil || req.URL.Scheme != "https" {
		return s.base
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byWindow[window] == nil {
		s.byWindow[window] = withWindow(s.base, window)
	}
	return s.byWindow[window]
}

func (s *windowSet) closeIdleConnections() {
	s.mu.Lock()
	transports := slices.Collect(maps.Values(s.byWindow))
	s.mu.Unlock()
	for _, t := range transports {
		t.CloseIdleConnections()
	}
}

// withWindow returns a copy of base with the given stream window. It returns base itself if that has no HTTP/2, or if
// the program has chosen an implementation of HTTP/2 or a window.
func withWindow(base *http.Transport, window int) *http.Transport {
	// Clone makes base set up its TLSNextProto, and copies that only if the program supplied it.
	t := base.Clone()
	if base.TLSNextProto["h2"] == nil || t.TLSNextProto != nil {
		return base
	}
	if t.HTTP2 == nil {
		t.HTTP2 = &http.HTTP2Config{}
	}
	if t.HTTP2.MaxReceiveBufferPerStream != 0 {
		return base
	}
	t.HTTP2.MaxReceiveBufferPerStream = window
	// The copy of a zero Transport would otherwise offer HTTP/2 in the handshake and then speak HTTP/1.
	t.ForceAttemptHTTP2 = true
	return t
}
