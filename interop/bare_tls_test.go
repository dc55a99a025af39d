package interop

import (
	"net"
	"time"

	"github.com/throttle/throttle/internal/test/tlstest"
)

var tlsUses = []use{
	{"tls/wrapper above/half-close", aboveTLS(halfClose)},
	{"tls/wrapper above/copy from a file", aboveTLS(sendFile)},
	{"tls/wrapper above/read after a timeout", aboveTLS(readAfterTimeout)},
	{"tls/wrapper below/half-close", belowTLS(halfClose)},
	{"tls/wrapper below/copy from a file", belowTLS(sendFile)},
	{"tls/wrapper below/read after a timeout", belowTLS(readAfterTimeout)},
}

func aboveTLS(run connUse) func(*trial) cost {
	return func(t *trial) cost {
		near, far := socketPair(t, "tcp")
		near, far = handshake(t, near, far)
		return run(t, t.conn(near), far)
	}
}

func belowTLS(run connUse) func(*trial) cost {
	return func(t *trial) cost {
		near, far := socketPair(t, "tcp")
		near, far = handshake(t, t.conn(near), far)
		return atLeast(int(run(t, near, far).least) + 1) // the handshake and the records' framing are paid for too
	}
}

// readAfterTimeout relies on the kind of the error: crypto/tls fails for good after any that is not temporary.
func readAfterTimeout(t *trial, near, far net.Conn) cost {
	t.noteErr("set a past deadline", near.SetReadDeadline(time.Unix(1, 0)))
	t.read("late read", near, 1)
	t.noteErr("extend the deadline", near.SetReadDeadline(time.Now().Add(patience)))
	return receiveFile(t, near, far)
}

func handshake(t *trial, near, far net.Conn) (client, server net.Conn) {
	client, server, err := tlstest.Pair(near, far)
	if err != nil {
		t.Fatal("handshake:", err)
	}
	return client, server
}
