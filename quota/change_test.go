package quota_test

import (
	"cmp"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

// at runs f in a program whose clock shows a time in UTC.
func at(t *testing.T, when string, f func(t *testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(date(when + " +0000")))
		f(t)
	})
}

func TestTheCountAcrossChangesOfTheClockAndThePlan(t *testing.T) {
	type step struct {
		plan, at string // an empty plan is the one before
		used     int64  // after one more byte
	}
	for name, steps := range map[string][]step{
		"a reset": {{"9/day", "2030-01-10 23:59", 1}, {"", "2030-01-11 00:00", 1}, {"", "2030-01-11 23:59", 2}},
		"a clock that is set back by a day, and corrected": {
			{"9/day", "2030-01-10 12:00", 1}, {"", "2030-01-09 12:00", 2}, {"", "2030-01-10 13:00", 3}, {"", "2030-01-11 00:01", 1},
		},
		"a clock that is set back across midnight": {
			{"9/day", "2030-01-10 12:00", 1}, {"", "2030-01-11 00:01", 1}, {"", "2030-01-10 23:59", 3}, {"", "2030-01-11 00:02", 2},
		},
		"a clock that is ten years ahead for one byte": {
			{"9/month", "2030-01-10 12:00", 1}, {"", "2030-01-10 13:00", 2}, {"", "2040-01-10 12:00", 1},
			{"", "2030-01-10 14:00", 4}, {"", "2030-02-01 00:00", 1}, {"", "2030-03-01 00:00", 1},
		},
		"the same for the first byte": {{"9/month", "2040-01-10 12:00", 1}, {"", "2030-01-10 12:00", 2}, {"", "2030-02-01 00:00", 1}},
		"boots in the past": {
			{"9/day", "2030-01-10 12:00", 1}, {"", "2001-01-01 00:00", 2}, {"", "2000-01-01 00:00", 3}, {"", "2030-01-10 13:00", 4},
		},
		"a boot in the past that lasts beyond a reset": {
			{"9/day", "2030-01-10 12:00", 1}, {"", "2030-01-10 12:01", 2}, {"", "2000-01-01 23:59", 3},
			{"", "2000-01-02 00:01", 1}, {"", "2030-01-10 13:00", 3},
		},
		"another size":     {{"9/day", "2030-01-10 12:00", 1}, {"90/day", "2030-01-10 13:00", 2}, {"", "2030-01-11 00:00", 1}},
		"a shorter period": {{"9/month", "2030-01-10 12:00", 1}, {"9/hour", "2030-01-20 12:30", 2}, {"", "2030-01-20 13:00", 1}},
		"a longer period":  {{"9/day", "2030-01-10 12:00", 1}, {"9/month", "2030-01-20 12:00", 2}, {"", "2030-01-31 23:59", 3}},
		"another first day": {
			{"9/month", "2030-01-02 12:00", 1}, {"9/month from 28", "2030-01-21 12:00", 2}, {"", "2030-01-27 23:59", 3},
			{"", "2030-01-28 00:00", 1}, {"", "2030-02-27 23:59", 2},
		},
		"days from a date": {
			{"9/28days from 2030-01-05", "2030-01-04 12:00", 1}, {"", "2030-01-05 00:00", 1}, {"", "2030-02-01 23:59", 2},
			{"", "2030-02-02 00:00", 1},
		},
		"days from the making of the file": {
			{"9/28days", "2030-01-05 12:00", 1}, {"", "2030-01-20 00:00", 2}, {"90/28days", "2030-02-01 23:59", 3},
			{"", "2030-02-02 00:00", 1},
		},
	} {
		path, plan := newPath(t), ""
		for _, s := range steps {
			plan = cmp.Or(s.plan, plan)
			at(t, s.at, func(t *testing.T) {
				lim := open(t, path, plan)
				if lim.Charge(1); used(lim) != s.used {
					t.Errorf("%s: %v gives %d", name, s, used(lim))
				}
			})
		}
	}
}

func TestASpentQuotaResetsAfterTheClockWasCorrected(t *testing.T) {
	path := newPath(t)
	at(t, "2040-01-10 12:00", func(t *testing.T) { open(t, path, "9/day").Charge(9) })
	at(t, "2030-01-10 23:59", func(t *testing.T) {
		lim := open(t, path, "9/day")
		testkit.Near(t, "wait", testkit.Timed(func() { testkit.Must(lim.Take(t.Context(), 1)) }), time.Minute, 0)
	})
}

// A job from cron and one in a container may well have different local times.
func TestTwoLocalZonesOnOneFileResetOnceADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, resets, before := newPath(t), 0, int64(0)
		in := func(zone *time.Location) *quota.Limiter {
			return testkit.Must(quota.Open(path, plan("1000/day").AsIfLocalWere(zone)))
		}
		east, west := in(time.FixedZone("", 9*3600)), in(time.UTC)
		for range 10 * 24 {
			east.Charge(10)
			west.Charge(10)
			if used(west) <= before {
				resets++
			}
			before = used(west)
			time.Sleep(time.Hour)
		}
		testkit.Within(t, "resets", resets, 9, 9)
	})
}

func TestALeaseDoesNotOutlastItsPeriodInASuspend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		testkit.StretchTimers(t, func(d time.Duration) time.Duration { return d + 2*day })
		lim := open(t, newPath(t), "1GB/day")
		testkit.Must(lim.Take(t.Context(), 5))
		time.Sleep(day)
		testkit.Must(lim.Take(t.Context(), 1))
		testkit.Near(t, "bytes used", used(lim), 1, 0)
	})
}

func TestACorrectionReachesEveryLimiterInTime(t *testing.T) {
	for name, correct := range map[string]func(t *testing.T, path string){
		"of the count": func(t *testing.T, path string) { testkit.OK(open(t, path, "1000/day").SetUsed(0)) },
		"of the plan":  func(t *testing.T, path string) { open(t, path, "2000/day") },
	} {
		for then, opts := range map[string][]quota.Option{"waits": nil, "is slow": {quota.WithRateAfter(1)}} {
			testkit.Virtual(t, name+" "+then, func(t *testing.T) {
				path := newPath(t)
				lim := open(t, path, "1000/day", opts...)
				lim.Charge(1500)
				time.AfterFunc(time.Minute+time.Millisecond, func() { correct(t, path) })
				took := testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), lim, 400)) })
				testkit.Within(t, "wait", took-time.Minute, 0, 3*time.Second)
			})
		}
	}
}

func TestALeaseEndsWithACorrectionThatSpendsTheQuota(t *testing.T) {
	for name, correct := range map[string]func(t *testing.T, path string){
		"of the count": func(t *testing.T, path string) { testkit.OK(open(t, path, "1GB/day").SetUsed(throttle.GB)) },
		"of the plan":  func(t *testing.T, path string) { open(t, path, "1/day") },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			path := newPath(t)
			lim := open(t, path, "1GB/day", quota.WithRefusal())
			testkit.Must(lim.Take(t.Context(), 1))
			correct(t, path)
			took := testkit.Timed(func() {
				for throttle.WaitN(t.Context(), lim, 1) == nil {
					time.Sleep(100 * time.Millisecond)
				}
			})
			testkit.Within(t, "time until it is refused", took, 0, 3*time.Second)
		})
	}
}

func TestALeaseFromBeforeACorrectionIsNotGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		job, operator := open(t, path, "1GB/day"), testkit.Must(quota.Open(path, quota.Plan{}))
		testkit.Must(job.Take(t.Context(), 1))
		testkit.OK(errors.Join(operator.SetUsed(310*throttle.MB), job.Close()))
		if u := testkit.Must(operator.Usage()); u.Used != 310*throttle.MB || u.Plan.String() != "1GB/day TZ=UTC" {
			t.Errorf("Usage() = %v", u)
		}
		if operator.SetUsed(-1) == nil {
			t.Error("a negative count was stored")
		}
	})
}

func TestAClockThatIsSetBackDoesNotHoldUpTheLowerRate(t *testing.T) {
	path := newPath(t)
	for _, when := range []string{"2030-01-10 12:00", "2030-01-10 11:00"} {
		at(t, when, func(t *testing.T) {
			lim := open(t, path, "1/day", quota.WithRateAfter(1000))
			testkit.Near(t, "time", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), lim, 1000)) }), time.Second, 0.01)
		})
	}
}

func TestAnIdleLimiterDoesNotBringBackAnOldCount(t *testing.T) {
	testkit.Virtual(t, "of a correction", func(t *testing.T) {
		path := newPath(t)
		idle := open(t, path, "1000/day")
		testkit.OK(errors.Join(idle.SetUsed(5), os.Remove(path)))
		time.Sleep(time.Minute)
		open(t, path, "1000/day").Charge(900)
		testkit.Near(t, "bytes used", used(idle), 900, 0)
	})
	testkit.Virtual(t, "of another plan", func(t *testing.T) {
		path := newPath(t)
		idle := open(t, path, "1000/month")
		idle.Charge(900)
		open(t, path, "100/day")
		time.Sleep(30 * day) // both periods now end at the same time
		testkit.Near(t, "bytes used", used(idle), 0, 0)
	})
}

func TestAMigrationWithAnotherPlanKeepsTheCountUntilItsReset(t *testing.T) {
	at(t, "2000-01-10 12:00", func(t *testing.T) {
		u := testkit.Must(open(t, testkit.File(t, stored(1)), "1GB/day").Usage())
		if u.Used != 123_456_789 || !u.Resets.Equal(date("2000-01-11 00:00 +0000")) {
			t.Errorf("Usage() = %v", u)
		}
	})
}
