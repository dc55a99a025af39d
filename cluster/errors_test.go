//go:build unix

package cluster_test

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A fakeClient answers each call with the error that it returns for the script's digest.
type fakeClient struct {
	redis.Scripter
	answer func(digest string) error
}

func (c fakeClient) EvalSha(_ context.Context, digest string, _ []string, _ ...any) *redis.Cmd {
	return redis.NewCmdResult(nil, c.answer(digest))
}

type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}

func TestWhichErrorsOfAServerEndATransfer(t *testing.T) {
	const pcall = "@user_script: 194: "
	const call = "ERR Error running script (call to f_51f48e78): @user_script:46: " + pcall
	passing := []string{
		"-READONLY You can't write against a read only replica.",
		"-OOM command not allowed when used memory > 'maxmemory'.",
		"-MISCONF Errors writing to the AOF file: No space left on device",
		"-NOREPLICAS Not enough good replicas to write.",
		"-REDIRECT 127.0.0.1:6380",
		"-UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
		"Lua script attempted to execute a write command while the cluster is down and readonly",
		"Script attempted to execute a command while the cluster is down",
		"Lua script attempted to access a non local key in a cluster node",
		"Script attempted to access a slot not served",
		"Can not execute the command on a stale replica",
		"Script killed by user with SCRIPT KILL...",
	}
	lasting := []string{
		"-WRONGTYPE Operation against a key holding the wrong kind of value",
		"-NOPERM this user has no permissions to access the 'READONLY' key",
		"The user executing the script can't run this command or subcommand",
	}
	for i, text := range append(passing, lasting...) {
		modern, hasCode := strings.CutPrefix(text, "-")
		if !hasCode {
			modern = "ERR " + text
		}
		for _, reply := range []serverError{serverError(pcall + text), serverError(call + text), serverError(modern)} {
			testkit.Virtual(t, string(reply), func(t *testing.T) {
				defer time.Sleep(time.Second) // the node goes idle
				_, err := join(fakeClient{answer: func(string) error { return reply }}, rate).Take(t.Context(), 1)
				if (err == nil) != (i < len(passing)) {
					t.Errorf("Take returned %v", err)
				}
			})
		}
	}
}

// Hosted servers fail over by pointing a name at the new master, and the former one keeps its connections.
func TestAFailoverBehindOneAddress(t *testing.T) {
	old, admin := serve(t)
	var master atomic.Pointer[redistest.Server]
	master.Store(old)
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", master.Load().Addr) }
	m := join(connect(t, redis.Options{Dialer: dial}), rate, patient).write(t.Context(), 1000, ms)
	testkit.Eventually(t, "a first reply", func() bool { return m.status.Load().Rate > 0 })
	master.Store(redistest.Start(t))
	host, port, _ := net.SplitHostPort(master.Load().Addr)
	testkit.OK(admin.SlaveOf(t.Context(), host, port).Err())
	promoted := connect(t, redis.Options{Addr: master.Load().Addr})
	testkit.Eventually(t, "the node calls the new master", func() bool { return promoted.Exists(t.Context(), "limit").Val() == 1 })
	m.moves(t)
}

func TestCallsReturnOnTimeThoughTheClientDoesNot(t *testing.T) {
	testkit.Virtual(t, "frozen", func(t *testing.T) {
		defer time.Sleep(2 * time.Hour)
		m := join(fakeClient{answer: func(string) error { time.Sleep(time.Hour); return os.ErrDeadlineExceeded }}, rate, patient)
		soon := func() context.Context { return testkit.For(t, time.Second) }
		for _, c := range []struct {
			name string
			call func() error
			want time.Duration
		}{
			{"Inspect", func() error { _, err := m.Inspect(soon()); return err }, time.Second},
			{"Take", func() error { _, err := m.Take(soon(), 1); return err }, time.Second},
			{"Leave", func() error { return m.Leave(soon()) }, time.Second},
			{"SetRate", func() error { return m.SetRate(throttle.MB) }, 5 * time.Second},
			{"Pause", m.Pause, 5 * time.Second},
		} {
			var err error
			testkit.Near(t, "the time of "+c.name, testkit.Timed(func() { err = c.call() }), c.want, 0)
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s returned %v", c.name, err)
			}
		}
	})
}

func TestTheDigestIsThatOfTheScript(t *testing.T) {
	want := redis.NewScript(string(testkit.Must(os.ReadFile("bucket.lua")))).Hash()
	client := fakeClient{answer: errors.New}
	if _, err := testkit.Must(cluster.New(client, "limit", rate)).Inspect(t.Context()); !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; set digest in script.go to %s", err, want)
	}
}
