package throttle_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/streamtest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

func TestACopyTakesSizeOverRate(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct {
		size int
		lim  func() throttle.Limiter
		want time.Duration
	}{
		"the last chunk is paid for": {37 * throttle.MiB / 10, func() throttle.Limiter { return newBucket(4 * throttle.MiB) }, 925 * time.Millisecond},
		"a burst below the buffer":   {100_000, func() throttle.Limiter { return newBucket(10_000, bucket.WithBurst(10_000)) }, 9 * time.Second},
		"period":                     {throttle.MB - 1, func() throttle.Limiter { return testkit.Must(period.New(200_000)) }, 4500 * time.Millisecond},
		"no limiter":                 {9 * throttle.MB, func() throttle.Limiter { return nil }, 0},
	} {
		var out bytes.Buffer
		data := testkit.Data(c.size)
		for way, copier := range streamtest.Copiers {
			testkit.Virtual(t, name+"/"+way, func(t *testing.T) {
				out.Reset()
				took := testkit.Timed(func() { testkit.Must(copier(&out, iotest.DataErrReader(bytes.NewReader(data)), c.lim())) })
				testkit.Near(t, "time", took, c.want, 1e-5)
				if !bytes.Equal(out.Bytes(), data) {
					t.Error("the bytes differ")
				}
			})
		}
	}
}

func TestOneHugeWriteIsSmooth(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		var sink testkit.Meter
		w := throttle.NewWriter(&sink, newBucket(100*throttle.KiB, bucket.WithBurst(10*throttle.KiB)))
		took := testkit.Timed(func() { testkit.Must(w.Write(make([]byte, 4*throttle.MiB))) })
		testkit.Near(t, "time", took, 40860*time.Millisecond, 1e-6)
		testkit.Within(t, "peak second", sink.Peak(time.Second), 100*throttle.KiB, 110*throttle.KiB)

		sink = testkit.Meter{}
		testkit.Must(throttle.NewWriter(&sink, newBucket(throttle.MB)).Write(make([]byte, 4*throttle.MB)))
		testkit.Within(t, "peak 100 ms", sink.Peak(100*time.Millisecond), 100_000, 112_000)
	})
}

func TestReadersBehave(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		data := testkit.Data(5000)
		for name, r := range map[string]io.Reader{
			"reader":      throttle.NewReader(iotest.HalfReader(bytes.NewReader(data)), newBucket(1000)),
			"read seeker": throttle.NewReadSeeker(bytes.NewReader(data), newBucket(1000)),
			"reader at":   io.NewSectionReader(throttle.NewReaderAt(bytes.NewReader(data), newBucket(1000)), 0, 5000),
		} {
			if err := iotest.TestReader(r, data); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if _, err := throttle.NewReader(iotest.ErrReader(iotest.ErrTimeout), nil).Read(data); !errors.Is(err, iotest.ErrTimeout) {
			t.Errorf("got %v, want the source's error", err)
		}
	})
}

func TestReadAtFillsItsBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 16 * throttle.KiB
		data, start := testkit.Data(8*size), time.Now()
		r := throttle.NewReaderAt(bytes.NewReader(data), newBucket(throttle.MiB, bucket.WithBurst(4*throttle.KiB)))
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				p := make([]byte, size)
				if n, err := r.ReadAt(p, int64(i*size)); n != size || !bytes.Equal(p, data[i*size:][:size]) {
					t.Errorf("ReadAt = %d, %v, or the bytes differ", n, err)
				}
			})
		}
		wg.Wait()
		testkit.Near(t, "time", time.Since(start), 124*time.Second/1024, 1e-5)
		if n, err := r.ReadAt(make([]byte, size), 8*size-5000); n != 5000 || !errors.Is(err, io.EOF) {
			t.Errorf("ReadAt past the end = %d, %v", n, err)
		}
	})
}

func TestWriteAtPutsParallelPartsInPlaceUnderOneLimit(t *testing.T) {
	data, f := testkit.Data(400_000), streamtest.OpenFile(t, nil)
	synctest.Test(t, func(t *testing.T) {
		w := throttle.NewWriterAt(f, newBucket(100*throttle.KB))
		var parts sync.WaitGroup
		for off := 0; off < len(data); off += 100_000 {
			parts.Go(func() { testkit.Must(w.WriteAt(data[off:][:100_000], int64(off))) })
		}
		testkit.Near(t, "time", testkit.Timed(parts.Wait), 4*time.Second, 0.001)
		if got := testkit.Must(io.ReadAll(f)); !bytes.Equal(got, data) {
			t.Error("the bytes differ")
		}
		time.AfterFunc(time.Second+time.Millisecond, func() { testkit.OK(w.Close()) }) // between two grants
		if n, err := w.WriteAt(data, 0); n > 100_000 || n < 99_000 || !errors.Is(err, net.ErrClosed) {
			t.Errorf("a write that Close ended returned %d, %v", n, err)
		}
	})
}

func TestAnInterruptedCallReturnsTheTrueCount(t *testing.T) {
	const at = 105 * time.Millisecond
	for name, want := range map[string]error{"Close": net.ErrClosed, "context": context.DeadlineExceeded} {
		setUp := func(t *testing.T) (throttle.Option, func(io.Closer)) {
			if name == "context" {
				return throttle.WithContext(testkit.For(t, at)), func(io.Closer) {}
			}
			return throttle.WithContext(t.Context()), func(c io.Closer) { time.AfterFunc(at, func() { testkit.OK(c.Close()) }) }
		}
		testkit.Virtual(t, name+" ends a write", func(t *testing.T) {
			var sink testkit.Meter
			opt, arm := setUp(t)
			w, start := throttle.NewWriter(&sink, newBucket(100_000), opt), time.Now()
			arm(w)
			if n, err := w.Write(make([]byte, throttle.MB)); n != 10_000 || sink.Total() != 10_000 || !errors.Is(err, want) || time.Since(start) != at {
				t.Errorf("Write = %d, %v after %v, and %d arrived", n, err, time.Since(start), sink.Total())
			}
			if n, err := w.Write([]byte{1}); n != 0 || !errors.Is(err, want) {
				t.Errorf("a later Write = %d, %v", n, err)
			}
		})
		testkit.Virtual(t, name+" ends a read, which is still charged", func(t *testing.T) {
			opt, arm := setUp(t)
			lim := newBucket(100_000)
			r, start := throttle.NewReader(testkit.Zeros{}, lim, opt), time.Now()
			arm(r)
			if n, err := io.ReadFull(r, make([]byte, throttle.MB)); n != 11_000 || !errors.Is(err, want) || time.Since(start) != at {
				t.Errorf("ReadFull = %d, %v after %v", n, err, time.Since(start))
			}
			testkit.Near(t, "bytes", lim.Stats().Bytes, 11_000, 0)
		})
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAShortWriteIsRefunded(t *testing.T) {
	for given, want := range map[error]error{nil: io.ErrShortWrite, iotest.ErrTimeout: iotest.ErrTimeout} {
		lim := newBucket(throttle.GB)
		w := throttle.NewWriter(writerFunc(func([]byte) (int, error) { return 3, given }), lim)
		if n, err := w.Write(make([]byte, 10)); n != 3 || !errors.Is(err, want) || lim.Stats().Bytes != 3 {
			t.Errorf("Write = %d, %v, with %d bytes paid", n, err, lim.Stats().Bytes)
		}
	}
}

func TestCloseClosesTheStream(t *testing.T) {
	r, w := io.Pipe()
	testkit.OK(throttle.NewWriter(w, nil).Close())
	if _, err := r.Read([]byte{0}); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want EOF", err)
	}
	testkit.OK(throttle.NewReader(r, nil).Close())
	if _, err := r.Read([]byte{0}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want a closed pipe", err)
	}
}

func TestIdleSourcesHoldNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newBucket(throttle.MB)
		idle, _ := io.Pipe()
		defer func() { testkit.OK(idle.Close()) }()
		for range 1000 {
			go func() { _, _ = throttle.NewReader(idle, lim).Read(make([]byte, 32*throttle.KiB)) }()
		}
		synctest.Wait()
		took := testkit.Timed(func() { testkit.Must(io.CopyN(io.Discard, throttle.NewReader(testkit.Zeros{}, lim), throttle.MB)) })
		testkit.Near(t, "time", took, time.Second, 0)
	})
}

func TestShortLivedReadersKeepToTheLimit(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		lim, run := newBucket(throttle.MB), testkit.For(t, 20*time.Second)
		var read, written testkit.Meter
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				for run.Err() == nil {
					ctx, cancel := context.WithTimeout(run, 20*time.Millisecond)
					_, _ = io.Copy(&read, throttle.NewReader(testkit.Zeros{}, lim, throttle.WithContext(ctx)))
					cancel()
				}
			})
		}
		_, _ = io.Copy(throttle.NewWriter(&written, lim, throttle.WithContext(run)), testkit.Zeros{})
		wg.Wait()
		// Each reader may be one chunk ahead.
		testkit.Within(t, "total", read.Total()+written.Total(), 19900*throttle.KB, 20*throttle.MB+50*10_000)
		testkit.Within(t, "the writer's part", written.Total(), 20*throttle.MB/51/2, 20*throttle.MB)
	})
}

func TestWrappersThatAreNeverClosedLeakNothing(t *testing.T) {
	testkit.Simulation(t)
	watcher := streamtest.Custom{Limiter: throttle.Chain(), TakeFunc: func(ctx context.Context, n int) (int, error) {
		ctx.Done()
		return n, nil
	}}
	before := testkit.Heap()
	for range 20_000 {
		testkit.Must(throttle.NewWriter(io.Discard, watcher, throttle.WithContext(t.Context())).Write([]byte{1}))
	}
	if grown := testkit.Heap() - before; grown > 500*throttle.KB {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

func TestCallsDoNotAllocate(t *testing.T) {
	testkit.Simulation(t)
	for name, r := range map[string]throttle.Rate{"without a wait": 1000 * throttle.GB, "with a wait": 1000} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim := throttle.Chain(newBucket(r), testkit.Must(period.New(r, period.WithPeriod(10*time.Millisecond))))
			opt, p := throttle.WithContext(t.Context()), make([]byte, 64)
			reader, writer := throttle.NewReader(testkit.Zeros{}, lim, opt), throttle.NewWriter(io.Discard, lim, opt)
			time.Sleep(time.Second)
			testkit.Near(t, "allocations", testing.AllocsPerRun(1000, func() {
				testkit.Must(reader.Read(p))
				testkit.Must(writer.Write(p))
			}), 0, 0)
		})
	}
}
