package quota_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

// stored returns a file of a version, with 123,456,789 bytes of 500GB/month used in January 2000.
func stored(version int) []byte {
	return testkit.Must(os.ReadFile(fmt.Sprint("testdata/quota_v", version)))
}

func TestAStoredFileOpens(t *testing.T) {
	for version := 1; version <= 2; version++ {
		synctest.Test(t, func(t *testing.T) {
			path := testkit.File(t, stored(version))
			u := testkit.Must(testkit.Must(quota.Open(path, quota.Plan{})).Usage())
			if u.Used != 123_456_789 || u.Allowed != 500*throttle.GB || !u.Resets.Equal(date("2000-02-01 00:00 +0000")) {
				t.Errorf("version %d without a plan gives %v", version, u)
			}
			if !bytes.Equal(testkit.Must(os.ReadFile(path)), stored(version)) {
				t.Errorf("a look changed version %d", version)
			}
			testkit.Near(t, "bytes used", used(open(t, path, "500GB/month")), 123_456_789, 0)
			if !bytes.Equal(testkit.Must(os.ReadFile(path)), stored(2)) {
				t.Errorf("version %d with its plan differs from the stored version 2", version)
			}
		})
	}
}

func TestVersion1GrantsNothingWithoutAPlan(t *testing.T) {
	lim := testkit.Must(quota.Open(testkit.File(t, stored(1)), quota.Plan{}))
	if _, err := lim.Take(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "give the plan once") {
		t.Errorf("Take gives %v", err)
	}
}

// cutWrites returns what a file can hold if a write of data at offset is cut after any of its bytes.
func cutWrites(file []byte, offset int, data []byte) (all [][]byte) {
	for n := range len(data) + 1 {
		cut := bytes.Clone(file)
		copy(cut[offset:], data[:n])
		all = append(all, cut)
	}
	return all
}

func TestAMigrationThatIsCutAnywhereKeepsTheCount(t *testing.T) {
	testkit.Simulation(t)
	grown := append(stored(1), make([]byte, 1024-72)...)
	frozen := bytes.Clone(grown)
	frozen[39] ^= 0xff
	secured := cutWrites(frozen, 512, stored(2)[512:])
	path := newPath(t)
	synctest.Test(t, func(t *testing.T) {
		for i, data := range slices.Concat([][]byte{grown}, secured, cutWrites(secured[512], 0, stored(2)[:512])) {
			if i%512 > 200 && i%512 < 500 { // the padding of the plan
				continue
			}
			testkit.OK(os.WriteFile(path, data, 0o600))
			testkit.Near(t, "bytes used", used(open(t, path, "500GB/month")), 123_456_789, 0)
		}
	})
}

// An earlier release takes no lock, and swaps the word of the count if that is still what it has read.
func TestAMigrationStopsAProcessThatHasTheOldFileOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := testkit.File(t, stored(1))
		old := testkit.Must(os.Open(path))
		defer func() { testkit.OK(old.Close()) }()
		open(t, path, "500GB/month")
		if seen := testkit.Must(io.ReadAll(old)); bytes.Equal(seen[32:40], stored(1)[32:40]) || seen[24] != 2 {
			t.Errorf("it still sees % x", seen[:72])
		}
	})
}

func TestAWriteThatIsCutLeavesTheOldCountOrTheNew(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		path := testkit.File(t, stored(2))
		open(t, path, "500GB/month").Charge(1000)
		for _, data := range cutWrites(stored(2), 0, testkit.Must(os.ReadFile(path))) {
			testkit.OK(os.WriteFile(path, data, 0o600))
			if n := used(open(t, path, "500GB/month")); n != 123_456_789 && n != 123_457_789 {
				t.Fatalf("% x gives %d", data, n)
			}
		}
	})
}

func TestADamagedFileIsAnErrorAndStaysAsItIs(t *testing.T) {
	testkit.Simulation(t)
	damaged := [][]byte{
		nil, stored(1)[:40], append(stored(1)[:32], make([]byte, 40)...), make([]byte, 72), make([]byte, 1024),
		stored(2)[:512], append(stored(2), 0),
	}
	for bit := range 8 * len(stored(1)) {
		data := stored(1)
		data[bit/8] ^= 1 << (bit % 8)
		damaged = append(damaged, data)
	}
	for i := range 512 {
		data := stored(2)
		data[i] ^= 4
		data[512+i] ^= 4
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

func TestBytesThatCannotBeRecordedAreNotGranted(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"truncated":             func(path string) error { return os.Truncate(path, 0) },
		"wiped":                 func(path string) error { return os.WriteFile(path, append(stored(2)[:32], make([]byte, 992)...), 0) },
		"the directory is gone": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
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
	for name, c := range map[string]struct {
		next func(*quota.Limiter)
		want int64
	}{
		"at a lease": {func(lim *quota.Limiter) { testkit.OK(throttle.WaitN(context.Background(), lim, 19)) }, 720},
		"at Usage":   {func(lim *quota.Limiter) { used(lim); time.Sleep(3 * quota.LookEvery) }, 701},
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

func TestADeletedTargetOfALinkIsMadeAgain(t *testing.T) {
	testkit.Wine.Skip(t, "it reports success for a link that it does not make")
	target, link := newPath(t), newPath(t)
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, link, "1000/day")
		lim.Charge(700)
		testkit.OK(os.Remove(target))
		used(lim)
		testkit.Near(t, "bytes used", used(open(t, target, "1000/day")), 700, 0)
	})
}

func TestAnOlderCopyThatIsPutBackRefillsNothing(t *testing.T) {
	for name, since := range map[string]func(t *testing.T, lim *quota.Limiter, path string){
		"more bytes":   func(_ *testing.T, lim *quota.Limiter, _ string) { lim.Charge(900) },
		"a correction": func(_ *testing.T, lim *quota.Limiter, _ string) { testkit.OK(lim.SetUsed(1000)) },
		"a lower plan": func(t *testing.T, _ *quota.Limiter, path string) { open(t, path, "100/day") },
		"a reset and more bytes": func(_ *testing.T, lim *quota.Limiter, _ string) {
			time.Sleep(day)
			lim.Charge(1000)
			time.Sleep(time.Hour)
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			path := newPath(t)
			lim := open(t, path, "1000/day", quota.WithRefusal())
			lim.Charge(100)
			older := testkit.Must(os.ReadFile(path))
			since(t, lim, path)
			used(lim)
			testkit.OK(errors.Join(os.WriteFile(path+".old", older, 0o600), os.Rename(path+".old", path)))
			if n, err := lim.Take(t.Context(), 1); !errors.Is(err, quota.ErrSpent) {
				t.Errorf("Take = %d, %v", n, err)
			}
			u := testkit.Must(testkit.Must(quota.Open(path, quota.Plan{})).Usage())
			testkit.Near(t, "bytes used, as a new process sees", u.Used, u.Allowed, 0)
		})
	}
}

func TestAWaitForTheLockEndsWithItsContextAndLosesNoCharge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		lim, holder := open(t, path, "1000/day"), testkit.Must(os.Open(path))
		defer func() { testkit.OK(holder.Close()) }()
		unlock := testkit.Must(quota.TryLock(holder))
		testkit.Near(t, "the time of Charge", testkit.Timed(func() { lim.Charge(7) }), 0, 0)
		if _, err := lim.Take(testkit.For(t, time.Minute), 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Take gives %v", err)
		}
		if _, err := lim.Usage(); err == nil || !strings.Contains(err.Error(), path+" is locked by ") {
			t.Errorf("Usage gives %v", err)
		}
		testkit.Must(open(t, newPath(t), "1000/day").Take(t.Context(), 1)) // another quota goes on
		unlock()
		time.Sleep(quota.LookEvery)
		testkit.Near(t, "bytes used", used(open(t, path, "1000/day")), 7, 0)
	})
}

func TestLimitersThatMakeOneFileTogetherLoseNoCount(t *testing.T) {
	path := newPath(t)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			lim := testkit.Must(quota.Open(path, plan("1GB/3660days")))
			lim.Charge(1)
			testkit.OK(lim.Close())
		})
	}
	wg.Wait()
	testkit.Near(t, "bytes used", used(testkit.Must(quota.Open(path, quota.Plan{}))), 20, 0)
	testkit.Near(t, "files", len(testkit.Must(os.ReadDir(filepath.Dir(path)))), 1, 0)
}

func FuzzFile(f *testing.F) {
	f.Add(stored(1))
	f.Add(stored(2))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) == 1024 { // with a wrong checksum, nothing behind it would be tried
			data = bytes.Clone(data)
			binary.LittleEndian.PutUint32(data[508:], crc32.ChecksumIEEE(data[:508]))
		}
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
