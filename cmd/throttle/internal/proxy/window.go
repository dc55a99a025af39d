package proxy

import (
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/sys"
)

// A client on loopback could put megabytes into the kernel's buffers at once, and so would not feel the limit. Its
// segments and our window are therefore sized to let it run about a second ahead.
const (
	// segmentSize is the size of a TCP segment on Ethernet.
	segmentSize = 1460
	// firstSegments is how many segments TCP sends without waiting, by RFC 6928.
	firstSegments = 10
	// leastLead is what a client's own send buffer grows to under BBR, even with the smallest segments and window.
	leastLead = 400_000
	// maxSendBuffer is the largest send buffer that Linux gives a socket by default.
	maxSendBuffer = 4 << 20
)

// localWindow returns how much a client on loopback can deliver to us in one write. A client that closes with bytes
// unread loses whatever is more. It is a quarter of the lead that is left, since the client's buffer grows with it.
func localWindow(limit int64) int { return int(min(max(0, limit-leastLead)/4, maxSendBuffer)) }

// sizeSegments has new clients on loopback send localWindow without waiting. Their send buffers start at up to 30
// segments, so loopback's own size of 64 KiB suits only high limits.
func (s *service) sizeSegments() {
	const largest = 32767 // that the kernel accepts
	if s.loopback != nil {
		window := localWindow(int64(s.totals.Up.Rate()))
		sizeNewClients(s.loopback, min(max(segmentSize, window/firstSegments), largest), max(window, sys.LeastWindow))
	}
}

// shapeUpload has the window of a client on loopback follow its limit.
func (s *service) shapeUpload(c *client) {
	if s.loopback == nil {
		return
	}
	up, _ := s.limitsOf(c.conn)
	c.shaper = sys.ShapeReceiving(c.conn, facts.Of(up), func(limit int64) int {
		if c.stalled.Load() {
			return maxSendBuffer
		}
		return localWindow(limit)
	})
}

// widenIfStalled lets a client on loopback write as much as it could without the proxy, while neither it nor the target
// reads. Each may be waiting to finish its own write first.
func (r *relay) widenIfStalled() {
	if r.holdsUpload() && isStalled(r.client.conn) && isStalled(r.target.conn) {
		c := r.upload.client
		c.stalled.Store(true)
		defer c.stalled.Store(false)
		c.shaper.Before()
	}
}
