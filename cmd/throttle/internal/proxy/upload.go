package proxy

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

// An upload reads what a client on loopback sends. It sizes the receive window, and it knows whether bytes were lost on
// their way to the target.
type upload struct {
	service  *service
	client   *client
	from     io.Reader
	to       string
	exchange *exchange // nil unless it is a plain request

	holding  atomic.Bool // the bytes of the last read have yet to be written
	lastRead int         // their number
	ended    bool        // the connection has been seen to have ended
	unsent   bool        // the client may have had more to send then, which a reset discards
}

func (u *upload) Read(p []byte) (int, error) {
	u.holding.Store(false)
	if !u.ended && isDisconnected(u.client.conn) {
		u.ended, u.unsent = true, mayHaveUnsent(u.client.conn, u.lastRead)
	}
	u.client.shaper.Before()
	n, err := u.from.Read(p)
	u.client.shaper.After(n)
	u.holding.Store(n > 0)
	u.lastRead = n
	return n, err
}

// holdsUpload reports whether bytes that were read from a client on loopback have yet to be written.
func (r *relay) holdsUpload() bool { return r.upload != nil && r.upload.holding.Load() }

// finish reports a loss that the client cannot have noticed. whole says that the target got the end of the upload, and
// targetEnded that the client was told of the target's end.
func (u *upload) finish(whole, targetEnded bool) {
	defer u.client.sent.Store(true)
	dropped := u.holding.Swap(false)
	// A target that has closed often misses a few last bytes, such as the close_notify of TLS.
	noticed := targetEnded && u.lastRead < segmentSize
	var status int
	if x := u.exchange; x != nil && !whole {
		status = x.awaitStatus()
		whole = !dropped && x.body.Done() && status != http.StatusSwitchingProtocols
		noticed = noticed || x.inTime && status >= http.StatusMultipleChoices
	}
	switch {
	case whole:
	case u.unsent && !dropped:
		u.reportReset()
	case dropped && status/100 == 2:
		u.service.reportLoss(fmt.Errorf("an upload to %s was cut: the server answered before it had all of it", u.to))
	case dropped && !noticed && u.service.programEnded.Load():
		u.service.reportLoss(fmt.Errorf("an upload to %s was cut after the program had ended", u.to))
	}
}

func (u *upload) reportReset() {
	u.service.reportLoss(fmt.Errorf("an upload to %s may be cut: the client's connection was reset before all was "+
		"sent, which happens if it closes without reading what the server sends", u.to))
}
