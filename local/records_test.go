package local

import (
	"testing"
	"testing/synctest"
	"time"
)

// withRival lets the records in f expire, and then gives the first to a member with a rate of 1000.
func withRival(f *file) {
	time.Sleep(time.Minute)
	var rival claim
	rival.renew(f, time.Now(), 1)
	rival.record.configured.Store(1000)
}

func TestAMemberThatWasStoppedLeavesTheNextOwnerOfItsRecordAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := new(file)
		var stopped claim
		stopped.renew(f, time.Now(), 1)
		withRival(f)
		stopped.release()
		if rate, _ := f.total(f.count(time.Now(), nil).lowest); rate != 1000 {
			t.Errorf("the total is %d, want the other member's 1000", rate)
		}
	})
}

func TestAMemberThatWasStoppedAfterReadingTheClockSeesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, before := new(file), time.Now()
		withRival(f)
		if rate, _ := f.total(f.count(before, nil).lowest); rate != 1000 {
			t.Errorf("the total is %d, want the other member's 1000", rate)
		}
	})
}
