package local_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
)

// stored returns a file of version 1, in which 5 MB/s was set and a member of weight 3 was killed.
func stored() []byte { return testkit.Must(os.ReadFile("testdata/share_v1")) }

func skipOnWindows(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be deleted or truncated")
	}
}

func TestAStoredFileOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gets(t, []*job{bulk(t, open(t, testkit.File(t, stored()), throttle.MB))}, 5*throttle.MB)
	})
}

func TestMembersThatStartTogetherMakeOnePrivateFile(t *testing.T) {
	path := newPath(t)
	members := make([]*local.Limiter, 20)
	var wg sync.WaitGroup
	for i := range members {
		wg.Go(func() { members[i] = open(t, path, rate) })
	}
	wg.Wait()
	files := testkit.Must(os.ReadDir(filepath.Dir(path)))
	hasModes := runtime.GOOS != "windows"
	if len(files) != 1 || hasModes && testkit.Must(files[0].Info()).Mode() != 0o600 {
		t.Errorf("the directory holds %v", files)
	}
}

func TestAFileThatCannotBeUsedIsRefusedAndLeftAlone(t *testing.T) {
	with := func(offset int, b ...byte) []byte { return slices.Replace(stored(), offset, offset+len(b), b...) }
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":        {nil, "is not a throttle share file"},
		"text":         {bytes.Repeat([]byte("10MB/s\n"), 100), "is not a throttle share file"},
		"newer":        {with(24, 2), "has version 2, and this release reads version 1"},
		"cut":          {stored()[:5000], "is damaged: it has 5000 bytes"},
		"longer":       {append(stored(), 0), "is damaged"},
		"bad settings": {with(40, 7), "is damaged: its settings"},
		"bad padding":  {with(100, 1), "is damaged"},
		"bad record":   {with(4096, bytes.Repeat([]byte{0xff}, 64)...), "is damaged: record 31"},
	} {
		path := testkit.File(t, c.data)
		if _, err := local.Open(path, rate); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q and the path", name, err, c.want)
		}
		if !bytes.Equal(testkit.Must(os.ReadFile(path)), c.data) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

func TestAFileThatIsDeletedComesBackWithItsSettings(t *testing.T) {
	skipOnWindows(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		a, idle := open(t, path, rate), open(t, path, rate)
		testkit.OK(os.Chmod(path, 0o660))
		testkit.OK(a.SetRate(3 * throttle.MB))
		first := bulk(t, a)
		time.Sleep(time.Second)
		testkit.OK(os.Remove(path))
		time.Sleep(200 * ms)
		gets(t, []*job{first, bulk(t, idle), bulk(t, open(t, path, rate))}, throttle.MB, throttle.MB, throttle.MB)
		if mode := testkit.Must(os.Stat(path)).Mode(); mode != 0o660 {
			t.Errorf("the new file has the mode %v", mode)
		}
	})
}

func TestMembersGoOnWhenTheDirectoryIsDeleted(t *testing.T) {
	skipOnWindows(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		jobs := []*job{bulk(t, open(t, path, rate)), bulk(t, open(t, path, rate))}
		time.Sleep(55 * ms)
		synctest.Wait()
		testkit.OK(os.RemoveAll(filepath.Dir(path)))
		gets(t, jobs, rate/2, rate/2)
	})
}

func TestAFileThatIsDamagedInUseEndsTheCopyWithAnError(t *testing.T) {
	skipOnWindows(t)
	for name, damage := range map[string]func(path string) error{
		"truncated":   func(path string) error { return os.Truncate(path, 0) },
		"overwritten": func(path string) error { return os.WriteFile(path, zeros[:len(stored())], 0) },
		"replaced":    func(path string) error { return os.Rename(testkit.File(t, []byte("text")), path) },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			if name == "truncated" {
				testkit.NeedsFaultAddresses(t)
			}
			path := newPath(t)
			lim := open(t, path, rate)
			time.AfterFunc(1005*ms, func() { testkit.OK(damage(path)) })
			_, err := io.Copy(io.Discard, throttle.NewReader(testkit.Zeros{}, lim, throttle.WithContext(testkit.For(t, 2*time.Second))))
			if err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v, want an error that names the file", err)
			}
			testkit.OK(lim.SetConfiguredRate(rate / 2)) // as a timetable does meanwhile
			testkit.OK(os.Remove(path))
			time.Sleep(200 * ms)
			testkit.Must(lim.Take(t.Context(), 0))
			gets(t, []*job{bulk(t, lim)}, rate/2)
		})
	}
}

func TestAClockThatIsSetChangesNothing(t *testing.T) {
	testkit.Simulation(t)
	for _, d := range []time.Duration{time.Hour, -time.Hour, -200 * ms, -20 * 365 * 24 * time.Hour} {
		testkit.Virtual(t, d.String(), func(t *testing.T) {
			path := newPath(t)
			lim := open(t, path, rate)
			jobs := []*job{bulk(t, lim), bulk(t, open(t, path, rate))}
			time.AfterFunc(2*time.Second, func() { testkit.OK(lim.SetClock(d)) })
			time.Sleep(time.Second)
			for _, got := range rates(10*time.Second, jobs...) {
				testkit.Near(t, "a member's rate", got, rate/2, 0.02)
			}
		})
	}
}

func TestAMemberThatDiesHoldsNobodyUp(t *testing.T) {
	testkit.Simulation(t)
	for name, after := range map[string]throttle.Rate{"at the same rate": throttle.GB, "before a deep cut": 100 * throttle.KB} {
		testkit.Virtual(t, name, func(t *testing.T) {
			path := newPath(t)
			dies, stays := open(t, path, throttle.GB, local.WithWeight(1_000_000)), open(t, path, throttle.GB)
			dying, staying := bulk(t, dies), bulk(t, stays)
			time.Sleep(1005 * ms)
			dying.stop()
			dies.Freeze()
			testkit.OK(stays.SetRate(after))
			time.Sleep(100 * ms)
			testkit.Near(t, "the rate", rates(400*ms, staying)[0], float64(after), 0.05)
			time.Sleep(100 * ms)
			testkit.Near(t, "members", testkit.Must(stays.Inspect(t.Context())).Nodes, 1, 0)
		})
	}
}

func TestWhatIsReservedWhenNobodyIsLeftIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, newPath(t), rate)
		testkit.Must(lim.Take(t.Context(), 1))
		time.Sleep(500 * ms)
		if lim.InUse() {
			t.Error("an idle member keeps its timer")
		}
		testkit.OK(lim.Reserve(1000 * rate))
		gets(t, []*job{bulk(t, lim)}, rate)
	})
}

// FuzzFile overwrites a part of a stored file. That is then refused, or it keeps a limit and shows printable names.
func FuzzFile(f *testing.F) {
	for offset := uint32(0); offset < 256; offset += 8 {
		f.Add(offset, []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, offset uint32, patch []byte) {
		data := stored()
		copy(data[offset%512:], patch)
		synctest.Test(t, func(t *testing.T) {
			lim, err := local.Open(testkit.File(t, data), rate)
			if err != nil {
				return
			}
			defer func() { testkit.OK(lim.Close()) }()
			for _, m := range testkit.Must(lim.Inspect(t.Context())).Members {
				if strings.ContainsFunc(m.Name, unicode.IsControl) {
					t.Errorf("the name %q has a control character", m.Name)
				}
			}
			testkit.OK(lim.Resume())
			testkit.OK(lim.SetRate(1000))
			took := testkit.Timed(func() { testkit.OK(throttle.WaitN(testkit.For(t, time.Minute), lim, 2000)) })
			testkit.Within(t, "time", took, 1800*ms, 2700*ms)
		})
	})
}

func TestAPathThatEndsLikeADirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, err := local.Open(filepath.Join(dir, "new")+"/", rate)
	if made := testkit.Must(os.ReadDir(dir)); err == nil || !strings.Contains(err.Error(), "directory") || len(made) > 0 {
		t.Errorf("Open gives %v, and makes %v", err, made)
	}
}
