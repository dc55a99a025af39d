package throttle_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/streamtest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAFileIsHandedToTheKernel(t *testing.T) {
	testkit.Simulation(t)
	data := testkit.Data(5 * throttle.MB)
	for _, way := range []string{"reader", "writer"} {
		for name, c := range map[string]struct {
			source func(*os.File) io.Reader
			end    int
		}{
			"whole":     {func(f *os.File) io.Reader { return f }, 5 * throttle.MB},
			"limited":   {func(f *os.File) io.Reader { return io.LimitReader(io.LimitReader(f, throttle.MB), throttle.GB) }, 2 * throttle.MB},
			"past ends": {func(f *os.File) io.Reader { return io.LimitReader(f, throttle.GB) }, 5 * throttle.MB},
		} {
			testkit.Virtual(t, way+"/"+name, func(t *testing.T) {
				var dst streamtest.Kernel
				f, lim, want := streamtest.OpenFile(t, data), newBucket(10*throttle.MB), data[throttle.MB:c.end]
				testkit.Must(f.Seek(throttle.MB, io.SeekStart))
				took := testkit.Timed(func() {
					testkit.Near(t, "count", testkit.Must(streamtest.Copiers[way](&dst, c.source(f), lim)), int64(len(want)), 0)
				})
				if !bytes.Equal(dst.Bytes(), want) {
					t.Error("the bytes differ")
				}
				testkit.Near(t, "time", took, time.Duration(len(want))*100, 0)
				testkit.Near(t, "bytes handed over", dst.Handed, int64(len(want)), 0)
				testkit.Near(t, "offset", testkit.Must(f.Seek(0, io.SeekCurrent)), int64(c.end), 0)
			})
		}
	}
}

func TestAFileThatChangesIsPaidForAsItIsCopied(t *testing.T) {
	for _, size := range []int64{150_000, 3_000_001} {
		synctest.Test(t, func(t *testing.T) {
			f, lim := streamtest.OpenFile(t, testkit.Data(throttle.MB)), newBucket(10*throttle.MB)
			time.AfterFunc(15*time.Millisecond, func() { testkit.OK(f.Truncate(size)) })
			testkit.Near(t, "count", testkit.Must(io.Copy(throttle.NewWriter(new(streamtest.Kernel), lim), f)), size, 0)
			testkit.Near(t, "bytes paid", lim.Stats().Bytes, size, 0)
		})
	}
}

func TestCloseEndsAFileCopyWithTheTrueCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dst streamtest.Kernel
		w := throttle.NewWriter(&dst, newBucket(10*throttle.MB))
		time.AfterFunc(25*time.Millisecond, func() { testkit.OK(w.Close()) })
		if n, err := io.Copy(w, streamtest.OpenFile(t, testkit.Data(throttle.MB))); n != 200_000 || dst.Len() != 200_000 || !errors.Is(err, net.ErrClosed) {
			t.Errorf("Copy = %d, %v, and %d arrived", n, err, dst.Len())
		}
	})
}

func TestCopiesBetweenFilesAndSockets(t *testing.T) {
	data := testkit.Data(5 * throttle.MB)
	in, a := testkit.TCPPair(t)
	b, out := testkit.TCPPair(t)
	limits := []*bucket.Limiter{newBucket(200 * throttle.MB), newBucket(50 * throttle.MB), newBucket(throttle.GB), newBucket(throttle.GB)}
	relay := func(dst *throttle.ThrottledConn, src io.Reader) {
		testkit.Must(io.Copy(dst, src))
		testkit.OK(dst.CloseWrite())
	}
	go relay(throttle.NewConn(in, nil, limits[0]), streamtest.OpenFile(t, data))
	go relay(throttle.NewConn(b, nil, limits[2]), throttle.NewConn(a, limits[1], nil))
	result := streamtest.OpenFile(t, nil)
	testkit.Must(io.Copy(throttle.NewWriter(result, limits[3]), out))
	if !bytes.Equal(testkit.Must(os.ReadFile(result.Name())), data) {
		t.Error("the bytes differ")
	}
	for _, lim := range limits {
		testkit.Near(t, "bytes paid", lim.Stats().Bytes, 5*throttle.MB, 0)
	}
}

func TestAnIdleSocketHoldsNoGrant(t *testing.T) {
	near, far := testkit.TCPPair(t)
	lim := newBucket(50 * throttle.MB)
	var dst streamtest.Kernel
	done := make(chan int64)
	go func() { done <- testkit.Must(io.Copy(throttle.NewWriter(&dst, lim), near)) }()
	testkit.Must(far.Write(testkit.Data(4 * throttle.MB)))
	testkit.Eventually(t, "exactly what was sent is paid", func() bool { return lim.Stats().Bytes == 4*throttle.MB })
	time.Sleep(30 * time.Millisecond)
	testkit.Near(t, "bytes paid while idle", lim.Stats().Bytes, 4*throttle.MB, 0)
	testkit.OK(far.Close())
	testkit.Near(t, "count", <-done, 4*throttle.MB, 0)
	if runtime.GOOS == "linux" && dst.Handed == 0 {
		t.Error("nothing was handed to the kernel")
	}
}

// fallsSilent fills as many buffers as it is told, and then blocks until the test ends.
type fallsSilent struct {
	t     *testing.T
	reads int
}

func (s *fallsSilent) Read(p []byte) (int, error) {
	if s.reads--; s.reads < 0 {
		<-s.t.Context().Done()
		return 0, io.EOF
	}
	return len(p), nil
}

func TestIdleCopiesPinNoLargeBuffers(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		const copies = 2000
		var largest int
		sink := writerFunc(func(p []byte) (int, error) {
			largest = max(largest, len(p))
			return len(p), nil
		})
		testkit.Must(io.CopyN(throttle.NewWriter(sink, nil), testkit.Zeros{}, 10*throttle.MB))
		testkit.Near(t, "the buffer of a busy copy", largest, throttle.MiB, 0)

		before := testkit.Heap()
		for range copies {
			pump(throttle.NewWriter(io.Discard, nil), &fallsSilent{t, 8})
		}
		synctest.Wait()
		testkit.Within(t, "heap", testkit.Heap()-before, 0, copies*36*throttle.KiB+32*throttle.MiB)
	})
}

// shouting is a file whose Read changes what it reads.
type shouting struct{ *os.File }

func (s shouting) Read(p []byte) (int, error) {
	n, err := s.File.Read(p)
	return copy(p, bytes.ToUpper(p[:n])), err
}

func TestATypeThatEmbedsAFileIsReadThroughItsOwnRead(t *testing.T) {
	near, far := testkit.TCPPair(t)
	src := throttle.NewReader(shouting{streamtest.OpenFile(t, bytes.Repeat([]byte("a"), throttle.MB))}, nil)
	go func() {
		testkit.Must(io.Copy(near, src))
		testkit.OK(near.Close())
	}()
	testkit.Near(t, "bytes that went through Read", bytes.Count(testkit.Must(io.ReadAll(far)), []byte("A")), throttle.MB, 0)
}

func TestDatagramsStayWholeInCopiesAndNestedWrappers(t *testing.T) {
	rx := testkit.ListenUDP(t)
	tx := testkit.Must(net.Dial("udp", rx.LocalAddr().String()))
	defer func() { testkit.OK(tx.Close()) }()
	testkit.OK(errors.Join(rx.SetDeadline(time.Now().Add(20*time.Second)), tx.(*net.UDPConn).SetWriteBuffer(100_000)))
	testkit.Must(throttle.NewWriter(throttle.NewWriter(tx, nil), newBucket(throttle.MB)).Write(make([]byte, 50_000)))
	first := writerFunc(func(p []byte) (int, error) { return len(p), io.ErrClosedPipe })
	n, _ := io.Copy(first, throttle.NewReader(throttle.NewReader(rx, nil), newBucket(throttle.MB)))
	testkit.Near(t, "the first datagram", n, 50_000, 0)
}
