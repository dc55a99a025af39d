package proxy

import (
	"errors"
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/cmd/throttle/internal/errno"
	"github.com/throttle/throttle/internal/test/testkit"
)

// connectedPair returns both ends of a loopback connection. The dialed one has a deadline, so that no test hangs.
func connectedPair(t *testing.T) (dialed, accepted *net.TCPConn) {
	near, far := testkit.TCPPair(t)
	testkit.OK(near.SetDeadline(time.Now().Add(30 * time.Second)))
	return near.(*net.TCPConn), far.(*net.TCPConn)
}

// startRelay runs a relay whose upload is paused, and returns the peers of its two ends.
func startRelay(t *testing.T) (r *relay, up *bucket.Limiter, client, target *net.TCPConn) {
	client, near := connectedPair(t)
	target, far := connectedPair(t)
	resetOnClose(near)
	resetOnClose(far)
	up = bucket.MustNew(throttle.MB)
	up.Pause()
	r = &relay{client: newEnd(near, near, bucket.MustNew(throttle.Unlimited), nil), target: newEnd(far, far, up, nil)}
	go r.run()
	t.Cleanup(r.reset)
	return r, up, client, target
}

func TestAClientThatResetsInAPauseIsNotTakenToHaveFinished(t *testing.T) {
	t.Parallel()
	for name, resets := range map[string]bool{"it resets": true, "it closes": false} {
		t.Run(name, func(t *testing.T) {
			if resets {
				testkit.Wine.Skip(t, "after a half-close, neither a write nor a later read shows a reset")
			}
			r, up, client, target := startRelay(t)
			testkit.OK(target.CloseWrite())
			testkit.Must(io.ReadAll(client))
			testkit.Must(client.Write([]byte("upload")))
			testkit.Eventually(t, "the upload waits", func() bool { return up.Stats().Waiting > 0 })
			if resets {
				resetOnClose(client)
			}
			testkit.OK(client.Close())
			for range 5 {
				time.Sleep(10 * time.Millisecond)
				r.resetIfClientIsDead()
			}
			up.Resume()
			if got, err := io.ReadAll(target); errno.IsReset(err) != resets || !resets && string(got) != "upload" {
				t.Errorf("the target got %q, %v", got, err)
			}
		})
	}
}

func TestChecksOfAClientThatDoesNotReadDoNotPileUp(t *testing.T) {
	r, _, _, target := startRelay(t)
	for err := error(nil); err == nil; {
		testkit.OK(target.SetWriteDeadline(time.Now().Add(50 * time.Millisecond)))
		_, err = target.Write(make([]byte, throttle.MiB))
	}
	before := runtime.NumGoroutine()

	for range 100 {
		go r.resetIfClientIsDead()
	}
	time.Sleep(100 * time.Millisecond)
	testkit.Eventually(t, "the checks have ended", func() bool { return runtime.NumGoroutine() < before+20 })
}

func TestAWholeUploadReachesATargetThatReadsLate(t *testing.T) {
	t.Parallel()
	r, up, client, target := startRelay(t)
	testkit.OK(errors.Join(r.target.conn.SetWriteBuffer(throttle.MiB), up.SetRate(throttle.Unlimited)))
	up.Resume()
	const size = 250_000 // more than the target's buffer holds
	testkit.Must(client.Write(make([]byte, size)))
	testkit.OK(client.Close())
	testkit.Eventually(t, "the kernel has the whole upload", r.target.shut.Load)
	r.resetUnlessUploaded()
	if got, err := io.ReadAll(target); len(got) != size || err != nil {
		t.Errorf("the target got %d bytes, and %v", len(got), err)
	}
}
