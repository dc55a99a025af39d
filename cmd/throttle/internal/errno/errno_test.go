package errno

import (
	"errors"
	"net"
	"os"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAWriteAfterThePeersResetIsAReset(t *testing.T) {
	near, far := testkit.TCPPair(t)
	testkit.OK(errors.Join(far.(*net.TCPConn).SetLinger(0), far.Close()))
	var err error
	testkit.Eventually(t, "a write fails", func() bool {
		_, err = near.Write([]byte("x"))
		return err != nil
	})
	if !IsReset(err) || IsClosed(err) || IsBrokenPipe(err) {
		t.Errorf("%v is not taken for a reset alone", err)
	}
}

func TestAWriteAfterOurHalfCloseIsNoReset(t *testing.T) {
	near, _ := testkit.TCPPair(t)
	testkit.OK(near.(*net.TCPConn).CloseWrite())
	if _, err := near.Write(nil); !IsClosed(err) || IsReset(err) {
		t.Errorf("%v is not taken for a closed connection alone", err)
	}
}

func TestAWriteToAPipeWithoutAReaderIsABrokenPipe(t *testing.T) {
	r, w, err := os.Pipe()
	testkit.OK(errors.Join(err, r.Close()))
	defer func() { testkit.OK(w.Close()) }()
	if _, err := w.Write([]byte("x")); !IsBrokenPipe(err) || IsReset(err) {
		t.Errorf("%v is not taken for a broken pipe alone", err)
	}
}
