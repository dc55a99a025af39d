package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

// quotas measures what a quota adds to a copy, and a quota for each of many users.
func quotas() {
	withShare(quotaCPU)
	withShare(func(path string) { quotaUsers(filepath.Dir(path)) })
}

func quotaCPU(path string) {
	const copies = 4
	volume := testkit.Must(quota.Open(path, testkit.Must(quota.Parse("1PB/month"))))
	defer func() { testkit.OK(volume.Close()) }()
	big := bigFile()
	defer func() { testkit.OK(os.Remove(big)) }()

	figures := medians(9, []throttle.Limiter{nil, volume}, func(more throttle.Limiter) []float64 {
		cpu := func(hide func(io.Reader) io.Reader) float64 {
			dst, wait := peer("sink")
			defer wait()
			w, before := throttle.NewWriter(dst, throttle.Chain(bucket.MustNew(throttle.GB), more)), cpuTime()
			for range copies {
				file := testkit.Must(os.Open(big))
				testkit.Must(io.Copy(w, hide(file)))
				testkit.OK(file.Close())
			}
			return (cpuTime() - before) / (copies * transferSize) * throttle.GB
		}
		return []float64{cpu(func(r io.Reader) io.Reader { return r }), cpu(func(r io.Reader) io.Reader { return struct{ io.Reader }{r} })}
	})
	header("CPU s/GB, file to TCP at 1 GB/s", "bucket", "bucket and quota", "Added")
	for i, name := range []string{"With sendfile", "Through a buffer"} {
		fmt.Printf("| %s | %.3f | %.3f | %+.1f%% |\n", name, figures[0][i], figures[1][i], 100*(figures[1][i]/figures[0][i]-1))
	}
}

func quotaUsers(dir string) {
	const users, atOnce, allowed = 100_000, 2000, throttle.GB
	var limit syscall.Rlimit
	testkit.OK(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	testkit.OK(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: limit.Max}))
	defer func() { testkit.OK(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	plan := testkit.Must(quota.Parse("1GB/month"))
	open := func(user int) (*quota.Limiter, error) {
		return quota.Open(filepath.Join(dir, strconv.Itoa(user)), plan)
	}
	keys := fair.NewKeyed(func(user int) (throttle.Limiter, error) { return open(user) })
	before := testkit.Heap()

	header("100,000 users with a quota each, 2,000 at a time, under a limit of 1,024 descriptors", "ms a user", "Heap", "Users with a wrong count")
	for round, name := range []string{"The first request, which creates the file", "A later one, after the lease was given back"} {
		took := testkit.Timed(func() {
			var clients sync.WaitGroup
			for first := range atOnce {
				clients.Go(func() {
					for user := first; user < users; user += atOnce {
						testkit.OK(throttle.WaitN(context.Background(), keys.Get(user), user+1))
					}
				})
			}
			clients.Wait()
		})
		time.Sleep(5 * time.Second)
		heap, wrong := testkit.Heap()-before, 0
		for user := range users {
			lim := testkit.Must(open(user))
			if u := testkit.Must(lim.Usage()); u.Used != int64((round+1)*(user+1)) || u.Allowed != allowed {
				wrong++
			}
			testkit.OK(lim.Close())
		}
		fmt.Printf("| %s | %.2f | %.1f MB | %d |\n", name, took.Seconds()*1000/users, float64(heap)/throttle.MB, wrong)
	}
}
