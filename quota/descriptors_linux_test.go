package quota_test

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

func TestManyUsersAtOnceNeedFewDescriptors(t *testing.T) {
	testkit.Simulation(t)
	var limit syscall.Rlimit
	testkit.OK(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	testkit.OK(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 300, Max: limit.Max}))
	defer func() { testkit.OK(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	descriptors := func() int { return len(testkit.Must(os.ReadDir("/proc/self/fd"))) }

	dir, before, limiters := t.TempDir(), descriptors(), make([]*quota.Limiter, 1000)
	var wg sync.WaitGroup
	for i := range limiters {
		wg.Go(func() {
			var err error
			if limiters[i], err = quota.Open(filepath.Join(dir, strconv.Itoa(i)), plan("1GB/month")); err == nil {
				_, err = limiters[i].Take(t.Context(), 1)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, lim := range limiters {
		testkit.OK(lim.Close())
	}
	testkit.Within(t, "descriptors", descriptors(), 0, before)
}
