package quota_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

// stored returns a file of version 1, with 123,456,789 bytes of 500GB/month used in January 2000.
func stored() []byte { return testkit.Must(os.ReadFile("testdata/quota_v1")) }

func TestAStoredFileOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		testkit.Near(t, "bytes used", used(open(t, testkit.File(t, stored()), "500GB/month")), 123_456_789, 0)
	})
}

func TestADamagedFileIsAnErrorAndStaysAsItIs(t *testing.T) {
	testkit.Simulation(t)
	damaged := [][]byte{nil, stored()[:40], append(stored()[:32], make([]byte, 40)...), make([]byte, 72)}
	for bit := range 8 * len(stored()) {
		data := stored()
		data[bit/8] ^= 1 << (bit % 8)
		damaged = append(damaged, data)
	}
	path := newPath(t)
	for _, data := range damaged {
		testkit.OK(os.WriteFile(path, data, 0o600))
		if _, err := quota.Open(path, plan("1GB/day")); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("% x gives %v, want an error that names the file", data, err)
		}
		if !bytes.Equal(testkit.Must(os.ReadFile(path)), data) {
			t.Errorf("% x was changed", data)
		}
	}
}

func skipOnWindows(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be deleted or truncated")
	}
}

func TestBytesThatCannotBeRecordedAreNotGranted(t *testing.T) {
	skipOnWindows(t)
	for name, damage := range map[string]func(path string) error{
		"truncated":             func(path string) error { return os.Truncate(path, 0) },
		"wiped":                 func(path string) error { return os.WriteFile(path, append(stored()[:32], make([]byte, 40)...), 0) },
		"the directory is gone": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			if name == "truncated" {
				testkit.NeedsFaultAddresses(t)
			}
			path := newPath(t)
			lim := open(t, path, "100MB/day")
			w := throttle.NewWriter(io.Discard, lim)
			testkit.Must(w.Write(zeros[:1]))
			testkit.OK(damage(path))
			n, err := w.Write(zeros)
			if _, usageErr := lim.Usage(); n >= throttle.MB || err == nil || usageErr == nil {
				t.Errorf("Write = %d, %v, and Usage gives %v; want only the rest of the lease, and errors", n, err, usageErr)
			}
		})
	}
}

func TestAFileThatIsDeletedInUseComesBackWithItsCount(t *testing.T) {
	skipOnWindows(t)
	for name, c := range map[string]struct {
		next func(*quota.Limiter)
		want int64
	}{
		"at a lease": {func(lim *quota.Limiter) { testkit.OK(throttle.WaitN(context.Background(), lim, 19)) }, 720},
		"at Usage":   {func(lim *quota.Limiter) { used(lim) }, 701},
		"at Close":   {func(lim *quota.Limiter) { testkit.OK(lim.Close()) }, 701},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			path := newPath(t)
			lim := open(t, path, "1000/day")
			lim.Charge(700)
			testkit.Must(lim.Take(t.Context(), 1)) // which leaves 9 bytes of a lease
			testkit.OK(os.Remove(path))
			c.next(lim)
			testkit.Near(t, "bytes used", used(open(t, path, "1000/day")), c.want, 0)
		})
	}
}

func FuzzFile(f *testing.F) {
	f.Add(stored())
	f.Fuzz(func(t *testing.T, data []byte) {
		lim, err := quota.Open(testkit.File(t, data), plan("1000/day"), quota.WithRefusal())
		if err != nil {
			return
		}
		n, _ := throttle.NewWriter(io.Discard, lim).Write(zeros[:3000])
		testkit.Within(t, "bytes", n, 0, 2000) // a day may end meanwhile
		testkit.OK(lim.Close())
	})
}

const (
	pathVariable = "THROTTLE_TEST_QUOTA"
	sharedPlan   = "20MB/month"
)

// TestMain lets the test binary act as a process that writes to its output until the quota is spent.
func TestMain(m *testing.M) {
	path := os.Getenv(pathVariable)
	if path == "" {
		os.Exit(m.Run())
	}
	lim := testkit.Must(quota.Open(path, plan(sharedPlan), quota.WithRefusal()))
	_, _ = io.Copy(throttle.NewWriter(os.Stdout, lim), testkit.Zeros{})
	testkit.OK(lim.Close())
}

func TestProcessesNeverExceedThePlanEvenIfKilled(t *testing.T) {
	for kills, least := range map[int]int64{0: 20 * throttle.MB, 3: 20*throttle.MB - 3*200*throttle.KB} {
		path := newPath(t)
		var sink testkit.Meter
		run := func(kill bool) {
			cmd := testkit.Self(t)
			cmd.Env = append(os.Environ(), pathVariable+"="+path)
			out := testkit.Must(cmd.StdoutPipe())
			testkit.OK(cmd.Start())
			if kill {
				_, _ = io.CopyN(&sink, out, 500*throttle.KB)
				_ = cmd.Process.Kill()
			}
			testkit.Must(io.Copy(&sink, out))
			_ = cmd.Wait()
		}
		var wg sync.WaitGroup
		for i := range 5 {
			wg.Go(func() { run(i < kills) })
		}
		wg.Wait()
		testkit.Within(t, "bytes", sink.Total(), least, 20*throttle.MB)
	}
}
