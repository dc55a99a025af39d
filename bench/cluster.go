package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	clusterRate = 100 * throttle.MB
	processes   = 8
	nodeBytes   = 110 * throttle.MB // so that each is busy for both measurements
)

// withServer runs a trial against a new server.
func withServer(trial func(*redistest.Server, *redis.Client) []float64, args ...string) []float64 {
	dir := testkit.Must(os.MkdirTemp("", "throttle-bench"))
	defer func() { testkit.OK(os.RemoveAll(dir)) }()
	server := testkit.Must(redistest.New(dir, args...))
	defer server.Kill()
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer func() { testkit.OK(client.Close()) }()
	return trial(server, client)
}

// shared measures one limit across processes, and what it costs the server.
func shared() {
	redis.SetLogger(redistest.NoLog{})
	f := medians(3, []int{processes}, func(int) []float64 { return withServer(fleet) })[0]
	header("8 processes on 100 MB/s", "Rate error", "Jain index", "Calls a second, each")
	fmt.Printf("| Redis up | %+.2f%% | %.3f | %.1f |\n| The 3 s after it is killed | %+.2f%% | %.3f | |\n", f[0], f[1], f[2], f[3], f[4])

	header("Nodes on one key", "Rate error", "Jain index", "Calls a second, each", "µs in the script, a call", "µs of server CPU, a call")
	type fleetSize struct{ nodes, streams int }
	loads := []fleetSize{{1, 1000}, {8, 1}, {100, 1}}
	for i, f := range medians(3, loads, func(l fleetSize) []float64 {
		return withServer(func(_ *redistest.Server, client *redis.Client) []float64 { return cost(client, l.nodes, l.streams) })
	}) {
		fmt.Printf("| %d × %d streams | %+.2f%% | %.3f | %.1f | %.0f | %.0f |\n", loads[i].nodes, loads[i].streams, f[0], f[1], f[2], f[3], f[4])
	}
}

func payload() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), nodeBytes) }

// fleet ends the program if a byte is lost.
func fleet(server *redistest.Server, client *redis.Client) []float64 {
	want := crc32.NewIEEE()
	testkit.Must(io.Copy(want, payload()))
	tallies := make([]tally, processes)
	var wg sync.WaitGroup
	defer wg.Wait()
	for i := range tallies {
		c, wait := peer("node", server.Addr)
		tallies[i].over = new(atomic.Bool)
		wg.Go(func() {
			defer wait()
			got := crc32.NewIEEE()
			if testkit.Must(io.Copy(io.MultiWriter(got, &tallies[i]), c)); got.Sum32() != want.Sum32() {
				log.Fatal("the bytes differ")
			}
		})
	}
	time.Sleep(time.Second)
	up := observeServer(client, tallies, processes)
	server.Kill()
	down := observe(tallies, clusterRate)
	return []float64{up[0], up[1], up[2], down[crowdError], down[crowdJain]}
}

func node(args []string) {
	redis.SetLogger(redistest.NoLog{})
	lim := testkit.Must(cluster.New(redis.NewClient(&redis.Options{Addr: args[1]}), "bench", clusterRate))
	testkit.Must(io.Copy(throttle.NewConn(testkit.Must(net.Dial("tcp", args[0])), nil, lim), payload()))
}

func cost(client *redis.Client, nodes, streams int) []float64 {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	tallies := make([]tally, nodes*streams)
	var lim throttle.Limiter
	for i := range tallies {
		if i%streams == 0 {
			own := redis.NewClient(&redis.Options{Addr: client.Options().Addr})
			defer func() { testkit.OK(own.Close()) }()
			lim = testkit.Must(cluster.New(own, "bench", clusterRate))
		}
		keepWriting(ctx, &tallies[i], lim)
	}
	time.Sleep(time.Second)
	return observeServer(client, tallies, nodes)
}

// observeServer returns the rate error, the Jain index, each node's calls a second, and the two costs of a call.
func observeServer(client *redis.Client, tallies []tally, nodes int) []float64 {
	start := serverLoad(client)
	f := observe(tallies, clusterRate)
	end := serverLoad(client)
	calls := end.calls - start.calls
	return []float64{
		f[crowdError], f[crowdJain], calls / end.at.Sub(start.at).Seconds() / float64(nodes),
		(end.inScript - start.inScript) / calls, (end.cpu - start.cpu) * 1e6 / calls,
	}
}

// A load is what a server has done so far.
type load struct {
	at                   time.Time
	cpu, calls, inScript float64 // seconds, calls of the script, and microseconds in those
}

var loadPattern = regexp.MustCompile(`(?s)used_cpu_sys:([\d.]+).*?used_cpu_user:([\d.]+).*cmdstat_evalsha:calls=(\d+),usec=(\d+)`)

func serverLoad(client *redis.Client) load {
	match := loadPattern.FindStringSubmatch(testkit.Must(client.Info(context.Background(), "everything").Result()))
	field := func(i int) float64 { return testkit.Must(strconv.ParseFloat(match[i], 64)) }
	return load{time.Now(), field(1) + field(2), field(3), field(4)}
}
