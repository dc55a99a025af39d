//go:build unix

package cluster_test

import (
	"flag"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

var failover = flag.Bool("failover", false, "run the slow tests on a real Redis Cluster and a real Sentinel")

// The user of the ACL in the docs.
const aclUser, aclPassword = "throttle", "PASSWORD"

// startWithACL starts a server that has the user from the docs, and returns it with a client that may do anything.
func startWithACL(t *testing.T, args ...string) (*redistest.Server, *redis.Client) {
	server := redistest.Start(t, args...)
	admin := connect(t, redis.Options{Addr: server.Addr})
	page := testkit.Must(os.ReadFile("../docs/cluster.md"))
	var command []any
	for word := range strings.FieldsSeq(string(regexp.MustCompile(`ACL SETUSER .*`).Find(page))) {
		command = append(command, word)
	}
	testkit.OK(admin.Do(t.Context(), command...).Err())
	return server, admin
}

// usesEveryCall fails the test if any call of a limiter fails.
func usesEveryCall(t *testing.T, client redis.Scripter, key string) {
	lim := testkit.Must(cluster.New(client, key, rate, patient))
	use := func() error { return throttle.WaitN(t.Context(), lim, throttle.MB) }
	inspect := func() error { _, err := lim.Inspect(t.Context()); return err }
	set, leave := func() error { return lim.SetRate(rate) }, func() error { return lim.Leave(t.Context()) }
	for i, call := range []func() error{use, set, use, lim.Pause, inspect, lim.Resume, lim.ResetRate, use, leave} {
		if err := call(); err != nil {
			t.Errorf("call %d on key %s: %v", i, key, err)
		}
	}
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	server, _ := startWithACL(t)
	usesEveryCall(t, connect(t, redis.Options{Addr: server.Addr, Username: aclUser, Password: aclPassword, DB: 1}), "limit")
}

// startCluster returns three masters, each followed by its replica.
func startCluster(t *testing.T) (servers []*redistest.Server, admins []*redis.Client) {
	for i := range 6 {
		bus := redistest.BusPort()
		server, admin := startWithACL(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1",
			"--cluster-node-timeout", "2000", "--repl-diskless-sync-delay", "0")
		servers, admins = append(servers, server), append(admins, admin)
		if i%2 == 0 {
			testkit.OK(admin.ClusterAddSlotsRange(t.Context(), 16384*i/6, 16384*(i+2)/6-1).Err())
		}
		host, port, _ := net.SplitHostPort(server.Addr)
		testkit.OK(admins[0].Do(t.Context(), "CLUSTER", "MEET", host, port, bus).Err())
	}
	for i := 1; i < 6; i += 2 {
		master := testkit.Must(admins[i-1].Do(t.Context(), "CLUSTER", "MYID").Text())
		testkit.Eventually(t, "a replica knows its master", func() bool { return admins[i].ClusterReplicate(t.Context(), master).Err() == nil })
		testkit.Eventually(t, "it has a copy", func() bool { return infoHas(t, admins[i], "master_link_status:up") })
	}
	for _, admin := range admins {
		testkit.Eventually(t, "the cluster is up", func() bool {
			return strings.Contains(admin.ClusterInfo(t.Context()).Val(), "state:ok") &&
				strings.Count(admin.ClusterNodes(t.Context()).Val(), "slave") == 3
		})
	}
	return servers, admins
}

func infoHas(t *testing.T, admin *redis.Client, text string) bool {
	return strings.Contains(admin.Info(t.Context(), "replication").Val(), text)
}

// survivesFailover freezes a master under two busy nodes, and starts a third meanwhile.
func survivesFailover(t *testing.T, newClient func() redis.UniversalClient, master *redistest.Server, replica *redis.Client) {
	start := func() *member {
		client := newClient()
		t.Cleanup(func() { _ = client.Close() })
		return join(client, rate).write(t.Context(), throttle.MiB, 0)
	}
	all := []*member{start(), start()}
	time.Sleep(2 * time.Second)
	master.Freeze(true)
	all[0].becomes(t, true)
	all = append(all, start())
	testkit.Eventually(t, "the replica takes over", func() bool { return infoHas(t, replica, "role:master") })
	took := testkit.Timed(func() {
		for _, m := range all {
			testkit.Eventually(t, "a node is online", func() bool { return m.status.Load().Rate > 0 && m.status.Load().Err == nil })
		}
	})
	testkit.Within(t, "time from the failover until all are online", took, 0, 10*time.Second)
	time.Sleep(3 * time.Second)
	_, total := rates(3*time.Second, all...)
	testkit.Within(t, "the total", total, 0.9*rate, 1.05*rate)
	t.Logf("online %v after the failover, and then at %.1f%%", took.Round(100*time.Millisecond), 100*total/rate)
}

func TestFailoverOfRedisCluster(t *testing.T) {
	if !*failover {
		t.Skip("run make test-failover")
	}
	servers, admins := startCluster(t)
	newClient := func() redis.UniversalClient {
		addrs := []string{servers[0].Addr, servers[2].Addr, servers[4].Addr}
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, Username: aclUser, Password: aclPassword})
	}
	client := newClient()
	defer func() { _ = client.Close() }()
	for key := range 6 {
		usesEveryCall(t, client, fmt.Sprint(key))
	}
	master := 2 * (testkit.Must(admins[0].ClusterKeySlot(t.Context(), "limit").Result()) * 3 / 16384)
	survivesFailover(t, newClient, servers[master], admins[master+1])
}

func TestFailoverOfSentinel(t *testing.T) {
	if !*failover {
		t.Skip("run make test-failover")
	}
	master, _ := startWithACL(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(master.Addr)
	_, replica := startWithACL(t, "--replicaof", host, port)
	testkit.Eventually(t, "the replica has a copy", func() bool { return infoHas(t, replica, "master_link_status:up") })
	config := fmt.Sprintf("sentinel monitor main %s %s 1\nsentinel down-after-milliseconds main 2000\n", host, port)
	sentinel := redistest.Start(t, testkit.File(t, []byte(config)), "--sentinel")
	newClient := func() redis.UniversalClient {
		return redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: "main", SentinelAddrs: []string{sentinel.Addr}, Username: aclUser, Password: aclPassword,
		})
	}
	client := newClient()
	defer func() { _ = client.Close() }()
	usesEveryCall(t, client, "other")
	survivesFailover(t, newClient, master, replica)
}
