package interop

import (
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A connUse is a use of two connected sockets. Only near is wrapped.
type connUse func(t *trial, near, far net.Conn) cost

func over(network string, run connUse) func(*trial) cost {
	return func(t *trial) cost {
		near, far := socketPair(t, network)
		return run(t, t.conn(near), far)
	}
}

func streamUses() []use {
	uses := []use{{"tcp/reset", reset}}
	for _, network := range []string{"tcp", "unix"} {
		uses = append(uses,
			use{network + "/half-close", over(network, halfClose)},
			use{network + "/deadlines and Close", over(network, deadlinesAndClose)},
			use{network + "/copy from a file", over(network, sendFile)},
			use{network + "/copy to a file", over(network, receiveFile)},
			use{network + "/net.Buffers", over(network, sendBuffers)},
		)
	}
	return uses
}

// halfClose sends a request that ends with EOF, and then reads the answer.
func halfClose(t *trial, near, far net.Conn) cost {
	defer t.meanwhile(func(t *trial) {
		t.readAll("request", far)
		t.write("answer", far, t.data[:1000])
		closeWrite(t, far)
	})()
	t.write("request", near, t.data)
	closeWrite(t, near)
	t.readAll("answer", near)
	t.read("read at the end", near, 1)
	return exactly(len(t.data) + 1000)
}

func deadlinesAndClose(t *trial, near, far net.Conn) cost {
	t.noteErr("set a near deadline", near.SetReadDeadline(time.Now().Add(2*time.Millisecond)))
	t.read("idle read", near, 1)
	t.noteErr("set a past deadline", near.SetDeadline(time.Unix(1, 0)))
	t.read("late read", near, 1)
	t.write("late write", near, t.data)
	t.noteErr("extend the deadline", near.SetDeadline(time.Now().Add(patience)))

	defer t.meanwhile(func(t *trial) { t.readAll("received", far) })()
	t.write("write", near, t.data)
	waitForRead := t.meanwhile(func(t *trial) { t.read("read that Close ends", near, 1) })
	t.noteErr("Close", near.Close())
	waitForRead()
	t.write("write after Close", near, t.data)
	t.noteErr("deadline after Close", near.SetDeadline(time.Time{}))
	t.noteErr("second Close", near.Close())
	return exactly(len(t.data))
}

func sendFile(t *trial, near, far net.Conn) cost {
	defer t.meanwhile(func(t *trial) { t.readAll("received", far) })()
	t.copy("copy", near, t.source())
	closeWrite(t, near)
	return exactly(len(t.data))
}

func receiveFile(t *trial, near, far net.Conn) cost {
	defer t.meanwhile(func(t *trial) {
		t.write("sent", far, t.data)
		closeWrite(t, far)
	})()
	return intoFile(t, 0, func(f *os.File) { t.copy("copy", f, near) })
}

func sendBuffers(t *trial, near, far net.Conn) cost {
	defer t.meanwhile(func(t *trial) { t.readAll("received", far) })()
	buffers := net.Buffers(slices.Collect(slices.Chunk(t.data, len(t.data)/3)))
	n, err := buffers.WriteTo(near)
	t.noteCount("WriteTo", n, err)
	closeWrite(t, near)
	return exactly(len(t.data))
}

// reset checks that a copy reports an aborted connection as an error, and not as its end.
func reset(t *trial) cost {
	bare, far := socketPair(t, "tcp")
	near := t.conn(bare)
	wait := t.meanwhile(func(t *trial) { t.write("sent", far, t.data) })
	t.readFull("before the reset", near, len(t.data))
	wait()
	testkit.OK(far.(*net.TCPConn).SetLinger(0))
	testkit.OK(far.Close())
	t.copy("copy after the reset", io.Discard, near)
	t.write("write after the reset", near, t.data)
	return exactly(len(t.data))
}
