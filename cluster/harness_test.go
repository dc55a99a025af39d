//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func init() { redis.SetLogger(redistest.NoLog{}) }

func connect(t *testing.T, o redis.Options) *redis.Client {
	// Newer clients dial a dead server several times, with sleeps between. The oldest that we support has no such option.
	if retries := reflect.ValueOf(&o).Elem().FieldByName("DialerRetries"); retries.IsValid() && o.MaxRetries < 0 {
		retries.SetInt(1)
	}
	c := redis.NewClient(&o)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// A bridge lets nodes in virtual time use a real server. It runs the real script, with the virtual time in place of
// TIME. The client works outside the bubble, so a round trip takes no time.
type bridge struct {
	redis.Scripter
	server *redistest.Server
	client *redis.Client
	script *redis.Script

	mu   sync.Mutex
	jobs chan func()
	done chan struct{}

	calls, offset      atomic.Int64 // offset is that of the server's clock
	closed, frozen     atomic.Bool
	loseEvery, repeats atomic.Int64 // replies to lose, and times to send each call again
}

func newBridge(t *testing.T) *bridge {
	// A simulation makes thousands of calls, which cost less on a Unix socket. Its path must be short.
	dir := testkit.Must(os.MkdirTemp("", "redis"))
	t.Cleanup(func() { testkit.OK(os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "socket")
	b := &bridge{server: redistest.Start(t, "--unixsocket", socket), jobs: make(chan func()), done: make(chan struct{})}
	b.client = connect(t, redis.Options{Network: "unix", Addr: socket, MaxRetries: -1, PoolSize: 10_000})
	b.script = virtualScript("bucket.lua")
	t.Cleanup(func() { close(b.jobs) })
	go func() {
		for job := range b.jobs {
			job()
			b.done <- struct{}{}
		}
	}()
	return b
}

// virtualScript returns the script in a file, changed to take the time from its last argument.
func virtualScript(path string) *redis.Script {
	return redis.NewScript(strings.Replace(string(testkit.Must(os.ReadFile(path))), "redis.call('TIME')", "{0, ARGV[#ARGV]}", 1))
}

func (b *bridge) run(script *redis.Script, keys []string, args ...any) (cmd *redis.Cmd) {
	args = append(args, time.Now().UnixMicro()+b.offset.Load())
	b.outside(func() {
		for range 1 + b.repeats.Load() {
			cmd = script.Run(context.Background(), b.client, keys, args...)
		}
	})
	return cmd
}

// outside runs f in real time.
func (b *bridge) outside(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.jobs <- f
	<-b.done
}

func (b *bridge) EvalSha(_ context.Context, _ string, keys []string, args ...any) *redis.Cmd {
	for b.frozen.Load() && !b.closed.Load() {
		time.Sleep(time.Millisecond)
	}
	if b.closed.Load() {
		return redis.NewCmdResult(nil, redis.ErrClosed)
	}
	cmd := b.run(b.script, keys, args...)
	if calls, every := b.calls.Add(1), b.loseEvery.Load(); every > 0 && calls%every == 0 {
		return redis.NewCmdResult(nil, io.EOF)
	}
	return cmd
}

// enter starts a test in virtual time with an empty server. At its end, the nodes get time to go idle.
func (b *bridge) enter(t *testing.T) {
	b.closed.Store(false)
	b.outside(func() { testkit.OK(b.client.FlushAll(context.Background()).Err()) })
	t.Cleanup(func() {
		b.closed.Store(true)
		time.Sleep(time.Minute)
	})
}

func virtual(t *testing.T, test func(*testing.T, *bridge)) {
	b := newBridge(t)
	synctest.Test(t, func(t *testing.T) {
		b.enter(t)
		test(t, b)
	})
}

// A member is a node, with what it has moved and reported.
type member struct {
	*cluster.Limiter
	bytes   atomic.Int64
	outages atomic.Int64
	status  atomic.Pointer[cluster.Status]
}

func join(client redis.Scripter, rate throttle.Rate, opts ...cluster.Option) *member {
	m := new(member)
	m.status.Store(new(cluster.Status))
	report := cluster.WithReport(func(s cluster.Status) {
		m.status.Store(&s)
		if s.Offline {
			m.outages.Add(1)
		}
	})
	m.Limiter = testkit.Must(cluster.New(client, "limit", rate, append(opts, report)...))
	return m
}

func (m *member) Write(p []byte) (int, error) {
	m.bytes.Add(int64(len(p)))
	return len(p), nil
}

var zeros = make([]byte, throttle.MiB)

// write sends size bytes at a time, with a rest after each write, until ctx ends.
func (m *member) write(ctx context.Context, size int, rest time.Duration) *member {
	w := throttle.NewWriter(m, m.Limiter, throttle.WithContext(ctx))
	go func() {
		for err := error(nil); err == nil; time.Sleep(rest) {
			_, err = w.Write(zeros[:size])
		}
	}()
	return m
}

func (m *member) moves(t *testing.T) {
	t.Helper()
	before := m.bytes.Load()
	testkit.Eventually(t, "bytes move", func() bool { return m.bytes.Load() > before+throttle.MB/2 })
}

func (m *member) becomes(t *testing.T, offline bool) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("offline is ", offline), func() bool { return m.status.Load().Offline == offline })
}

// busy returns nodes that take all they can get, and call at different moments.
func busy(ctx context.Context, client redis.Scripter, n int, rate throttle.Rate) (all []*member) {
	for i := range n {
		all = append(all, join(client, rate).write(ctx, throttle.MiB>>(i%4*2), 0))
		time.Sleep(3 * time.Millisecond)
	}
	return all
}

// rates returns what each member moves in the next d, and all together, in bytes a second.
func rates(d time.Duration, members ...*member) (each []float64, total float64) {
	start := time.Now()
	for _, m := range members {
		each = append(each, -float64(m.bytes.Load()))
	}
	time.Sleep(d)
	for i, m := range members {
		each[i] += float64(m.bytes.Load())
	}
	for i := range each {
		each[i] /= time.Since(start).Seconds()
		total += each[i]
	}
	return each, total
}

// eachGets checks the rate of every member over the next d, to within 2%.
func eachGets(t *testing.T, rate float64, d time.Duration, members ...*member) {
	t.Helper()
	each, _ := rates(d, members...)
	for _, got := range each {
		testkit.Near(t, "a node's rate", got, rate, 0.02)
	}
}

// A route is a client of its own, with a round trip that may change.
type route struct {
	*bridge
	roundTrip atomic.Int64
	cut       atomic.Bool // calls get no answer
}

func (b *bridge) over(roundTrip time.Duration) *route {
	r := &route{bridge: b}
	r.roundTrip.Store(int64(roundTrip))
	return r
}

func (r *route) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	for r.cut.Load() && !r.closed.Load() {
		time.Sleep(100 * time.Millisecond)
	}
	oneWay := time.Duration(r.roundTrip.Load() / 2)
	time.Sleep(oneWay)
	defer time.Sleep(oneWay)
	return r.bridge.EvalSha(ctx, sha, keys, args...)
}
