package local_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
)

func TestAMemberWithoutARateKeepsTheLastOne(t *testing.T) {
	const low = throttle.MB
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		leader, follower := open(t, path, low), open(t, path, throttle.Unlimited)
		following := start(t, follower, 100_000, 10*ms)
		after := func(what string, err error, want throttle.Rate) {
			t.Helper()
			testkit.OK(err)
			time.Sleep(time.Second)
			if moved := rates(time.Second, following)[0]; follower.Rate() != want || moved > 1.1*float64(want) {
				t.Errorf("after %s, it moves %v at %v, want %v", what, moved, follower.Rate(), want)
			}
		}
		after("the start of an idle leader", nil, low)
		after("the start of a higher one", open(t, path, 3*low).Close(), low)
		after("an idle member's off", leader.SetConfiguredRate(throttle.Unlimited), throttle.Unlimited)
		after("an idle member's rate", leader.SetConfiguredRate(2*low), 2*low)

		lower := open(t, path, low)
		bulk(t, lower).stop()
		after("the end of a lower one", lower.Close(), low)
		leader.Announce("idle")
		after("a higher rate that is not new", nil, low)
		after("a reset", follower.ResetRate(), throttle.Unlimited)
		leader.Announce("idle")
		after("an announcement", nil, 2*low)
	})
}

func TestTheLowestRateAppliesWhenTheFileIsFull(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		for range 1100 {
			open(t, path, rate).Charge(1)
		}
		open(t, path, rate/10).Charge(1)
		time.Sleep(150 * ms)
		testkit.Near(t, "the rate", open(t, path, rate).Rate(), rate/10, 0)
	})
}

func TestAPauseOutlastsAFileThatAnotherMemberMakesAnew(t *testing.T) {
	testkit.Wine.Skip(t, "a file that is mapped cannot be replaced")
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		paused := open(t, path, rate)
		testkit.OK(paused.Pause())
		held := bulk(t, paused)
		testkit.OK(os.Remove(path))
		newcomer := open(t, path, throttle.Unlimited)
		if moved := rates(time.Second, held)[0]; moved > 0 || !testkit.Must(newcomer.Inspect(t.Context())).Paused || newcomer.Rate() != rate {
			t.Errorf("it moves %v, and the newcomer has %v", moved, newcomer.Rate())
		}
	})
}

func TestAnIdleMemberIsListedWhileItAnnounces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		member, operator := open(t, path, rate, local.WithName("dump")), open(t, path, throttle.Unlimited)
		expect := func(inUse int, idle ...local.Member) {
			t.Helper()
			s := testkit.Must(operator.Inspect(t.Context()))
			if diff := cmp.Diff(idle, s.Idle); diff != "" || s.Nodes != inUse {
				t.Errorf("%d in use, and the idle ones differ: %s", s.Nodes, diff)
			}
		}
		member.Announce("waiting for long")
		expect(0, local.Member{Name: "dump", PID: os.Getpid(), Weight: 1, State: "waiting "})
		time.Sleep(time.Second)
		expect(0)
		member.Charge(5)
		member.Announce("idle")
		expect(1)
		time.Sleep(600 * ms)
		expect(0, local.Member{Name: "dump", PID: os.Getpid(), Weight: 1, Bytes: 5, State: "idle"})
		testkit.OK(member.Close())
		expect(0)
	})
}
