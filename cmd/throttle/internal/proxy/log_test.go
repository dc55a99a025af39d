package proxy

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALateFailureDoesNotBeginAnotherOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said []string
		o := outage{of: "dialing", say: func(line string) { said = append(said, line) }}
		timeout, early := errors.New("timeout"), time.Now()
		o.record(early, timeout)
		o.record(early, timeout)
		time.Sleep(time.Minute)
		o.record(time.Now(), nil)
		o.record(early, timeout)
		want := []string{"throttle: dialing fails: timeout", "dialing works again, after 2 failures in 1m0s"}
		if !slices.Equal(said, want) {
			t.Errorf("it said %q, want %q", said, want)
		}
	})
}
