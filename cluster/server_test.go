//go:build unix

package cluster_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

// patient keeps a node from going offline on a slow machine, in tests that are about something else.
var patient = cluster.WithTimeout(time.Minute)

func serve(t *testing.T, args ...string) (*redistest.Server, *redis.Client) {
	t.Parallel()
	server := redistest.Start(t, args...)
	return server, connect(t, redis.Options{Addr: server.Addr})
}

// A busy machine can make a node slow, so the exact rate during an outage is checked in virtual time.
func TestAFrozenOrKilledServer(t *testing.T) {
	server, client := serve(t)
	m := join(client, throttle.MB).write(t.Context(), 1000, 0)
	m.moves(t)
	m.becomes(t, false)
	for _, outage := range []struct{ begin, end func() }{
		{func() { server.Freeze(true) }, func() { server.Freeze(false) }},
		{server.Kill, func() { testkit.OK(server.Restart()) }},
	} {
		outage.begin()
		// The client itself would wait for five seconds.
		testkit.Within(t, "time to notice", testkit.Timed(func() { m.becomes(t, true) }), 0, 4*time.Second)
		_, total := rates(time.Second, m)
		testkit.Within(t, "the rate meanwhile", total, 0, 1.2*throttle.MB)
		m.moves(t)
		outage.end()
		m.becomes(t, false)
	}
}

func TestTheScriptIsLoadedAgain(t *testing.T) {
	_, client := serve(t)
	m := join(client, throttle.MB, patient).write(t.Context(), 1000, 0)
	m.moves(t)
	testkit.OK(client.ScriptFlush(t.Context()).Err())
	if m.moves(t); m.status.Load().Err != nil {
		t.Error(m.status.Load().Err)
	}
}

// One node's clock is decades behind here, and runs many times too fast.
func TestTheTotalHoldsWhateverTheClocksOfNodes(t *testing.T) {
	testkit.Simulation(t)
	b := newBridge(t)
	b.script = redis.NewScript(string(testkit.Must(os.ReadFile("bucket.lua"))))
	start := time.Now()
	ctx, stop := context.WithCancel(t.Context())
	sound := join(b.client, throttle.MB, patient).write(ctx, 1000, 0)
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(2 * time.Second) })
		testkit.OK(throttle.WaitN(t.Context(), join(b, throttle.MB, patient), throttle.MB/2))
	})
	stop()
	total := float64(sound.bytes.Load() + throttle.MB/2)
	testkit.Within(t, "bytes", total, 0, (time.Since(start).Seconds()+0.1)*throttle.MB)
}

// Each case has its own server, because a node goes on calling for a while after its last use.
func TestRefusalsAreErrors(t *testing.T) {
	const password = "open-sesame"
	mute := redistest.Start(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	for cause, c := range map[string]struct {
		addr, password string
		stored         []any
	}{
		"WRONGPASS":             {password: password + "?"},
		"NOAUTH":                {},
		"unknown command":       {password: password, addr: mute.Addr},
		"closed":                {},
		"WRONGTYPE":             {password: password, stored: []any{"SET", "limit", "text"}},
		"not a limit":           {password: password, stored: []any{"HSET", "limit", "name", "value"}},
		"format version 2, and": {password: password, stored: []any{"HSET", "limit", "version", "2"}},
		"stored rate":           {password: password, stored: []any{"HSET", "limit", "version", "1", "rate", "0"}},
	} {
		t.Run(cause, func(t *testing.T) {
			server, _ := serve(t, "--requirepass", password)
			admin := connect(t, redis.Options{Addr: server.Addr, Password: password})
			client := connect(t, redis.Options{Addr: cmp.Or(c.addr, server.Addr), Password: c.password})
			if cause == "closed" {
				testkit.OK(client.Close())
			}
			if c.stored != nil {
				testkit.OK(admin.Do(t.Context(), c.stored...).Err())
			}
			before := admin.Dump(t.Context(), "limit").Val()
			m := join(client, rate, patient)
			_, err := m.Take(t.Context(), 1)
			errs := []error{err}
			if cause != "stored rate" {
				errs = append(errs, m.SetRate(1), m.Pause())
			}
			testkit.Eventually(t, "a report", func() bool { return m.status.Load().Err != nil })
			for _, err := range append(errs, m.status.Load().Err) {
				if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), password) {
					t.Errorf("got %v, want %s", err, cause)
				}
			}
			if m.status.Load().Offline {
				t.Error("the node fell back")
			}
			if admin.Dump(t.Context(), "limit").Val() != before {
				t.Error("the node changed the key")
			}
		})
	}
}

func TestAServerThatIsOverloadedIsAnOutage(t *testing.T) {
	_, client := serve(t, "--maxmemory", "1")
	m := join(client, rate, patient)
	testkit.Must(m.Take(t.Context(), 1))
	m.becomes(t, true)
}

func TestOnlyKeysWithSettingsLast(t *testing.T) {
	_, client := serve(t)
	const key = "a key ']) redis.call('FLUSHALL') --\r\n{é}"
	lim := testkit.Must(cluster.New(client, key, rate, patient))
	use := func() error { return throttle.WaitN(t.Context(), lim, 2*throttle.MB) }
	start := time.Now()
	for i, step := range []struct {
		do    func() error
		lasts bool
	}{
		{use, false}, {func() error { return lim.SetRate(rate) }, true}, {use, true}, {lim.Pause, true},
		{lim.ResetRate, true}, {lim.Resume, false},
	} {
		testkit.OK(step.do())
		ttl := testkit.Must(client.TTL(t.Context(), key).Result())
		// A key lasts a minute and two leases. A lease is three times the slowest reply, which a busy machine delays.
		most := time.Minute + (6 * time.Since(start)).Round(time.Second)
		if (ttl == -1) != step.lasts || ttl < -1 || ttl > most {
			t.Errorf("step %d: the key's time to live is %v", i, ttl)
		}
	}
}

// These fields are as the first release stores them, and every later one must read them.
func TestFormatVersion1Opens(t *testing.T) {
	_, client := serve(t)
	testkit.OK(client.HSet(t.Context(), "limit", "version", "1", "rate", "5000000", "paused", "1",
		"at", "1798230000000000", "clock", "3000000", "tokens", "1250.5", "planned", "2990000", "least", "40000000",
		"part", "0.5", "nodes", "2", "node:GONE", "2990000 119 40000000 -1 62500").Err())
	m := join(client, rate, patient).write(t.Context(), 1000, 0)
	testkit.Eventually(t, "the settings are read", func() bool { return m.status.Load().Paused && m.Rate() == 5*throttle.MB })
	testkit.OK(m.Resume())
	m.moves(t)
	testkit.Eventually(t, "a dead node is dropped", func() bool { return !client.HExists(t.Context(), "limit", "node:GONE").Val() })
}

func TestBytesAreGivenBackOnce(t *testing.T) {
	_, client := serve(t)
	script := redis.NewScript(strings.Replace(string(testkit.Must(os.ReadFile("bucket.lua"))), "redis.call('TIME')", "{1, 0}", 1))
	for _, call := range [][2]int{{0, 100}, {1, -30}, {1, -30}} {
		testkit.OK(script.Run(t.Context(), client, []string{"limit"}, "lease", "a", call[0], 1000, 0, call[1]).Err())
	}
	testkit.Near(t, "tokens", testkit.Must(client.HGet(t.Context(), "limit", "tokens").Int()), 30, 0)
}

func TestRedisClusterAndSentinel(t *testing.T) {
	bus := redistest.BusPort()
	shard, admin := serve(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1")
	testkit.OK(admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	testkit.Eventually(t, "the cluster is up", func() bool { return strings.Contains(admin.ClusterInfo(t.Context()).Val(), "state:ok") })
	master := strings.Replace(redistest.Start(t).Addr, ":", " ", 1)
	sentinel := redistest.Start(t, testkit.File(t, []byte("sentinel monitor main "+master+" 1\n")), "--sentinel")
	for _, client := range []redis.UniversalClient{
		redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{shard.Addr}}),
		redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}}),
	} {
		m := join(client, rate, patient)
		testkit.OK(throttle.WaitN(t.Context(), m, throttle.MB))
		if err := m.SetRate(rate); err != nil || m.status.Load().Err != nil {
			t.Errorf("%T: %v, %v", client, err, m.status.Load().Err)
		}
		testkit.OK(client.Close())
	}
}

func TestBadSettings(t *testing.T) {
	client := connect(t, redis.Options{Addr: redistest.FreeAddr()})
	fails := func(_ *cluster.Limiter, err error) error { return err }
	for cause, err := range map[string]error{
		"rate 0":          fails(cluster.New(client, "k", 0)),
		"client is nil":   fails(cluster.New(nil, "k", 1)),
		"key has 0":       fails(cluster.New(client, "", 1)),
		"key has 2000":    fails(cluster.New(client, strings.Repeat("k", 2000), 1)),
		"fallback rate 0": fails(cluster.New(client, "k", 1, cluster.WithFallback(0))),
		"timeout 0s":      fails(cluster.New(client, "k", 1, cluster.WithTimeout(0))),
		"rate -1":         join(client, 1).SetRate(-1),
		"rate -2":         join(client, 1).SetConfiguredRate(-2),
	} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
	testkit.OK(throttle.WaitN(t.Context(), (*cluster.Limiter)(nil), throttle.GB))
}

func TestAResumeWorksWhileRedisIsOutOfMemory(t *testing.T) {
	_, client := serve(t)
	m, operator := join(client, rate, patient), join(client, rate)
	testkit.OK(operator.Pause())
	m.write(t.Context(), 1000, 0)
	testkit.Eventually(t, "the pause is seen", func() bool { return m.status.Load().Paused })
	testkit.OK(client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	m.becomes(t, true)
	testkit.OK(operator.Resume())
	m.moves(t)
	if state := testkit.Must(operator.Inspect(t.Context())); state.Paused {
		t.Errorf("state %+v", state)
	}
}

func TestAnOutageIsReportedWithItsCause(t *testing.T) {
	t.Parallel()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	nobody := redistest.FreeAddr()
	_, port, _ := net.SplitHostPort(nobody)
	replica := redistest.Start(t, "--replicaof", "127.0.0.1", port)
	for cause, o := range map[string]redis.Options{
		"connection refused": {Addr: nobody},
		"certificate":        {Addr: untrusted.Listener.Addr().String(), TLSConfig: new(tls.Config)},
		"READONLY":           {Addr: replica.Addr},
	} {
		m := join(connect(t, o), rate, cluster.WithTimeout(time.Microsecond)).write(t.Context(), 1, 10*time.Millisecond)
		testkit.Eventually(t, "a report of "+cause, func() bool {
			s := m.status.Load()
			return s.Offline && strings.Contains(s.Err.Error(), cause)
		})
	}
}
