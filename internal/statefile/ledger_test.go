package statefile

import (
	"testing"
	"time"
)

// Read loads several words. If it went on across a reset, it could pair the old count with the new end, and so refuse a
// caller in a period that has just begun.
func TestAReadThatAResetInterruptsStartsAgain(t *testing.T) {
	eachSecond := func(t time.Time) time.Time { return t.Add(time.Second) }
	var l Ledger
	l.Init()
	add := func(second, n int64) {
		if _, _, err := l.Add(time.Unix(second, 0), eachSecond, func(int64) int64 { return n }); err != nil {
			t.Fatal(err)
		}
	}
	add(1, 1000)
	interrupted := false
	p := l.Read(time.Unix(1, 0), func(t time.Time) time.Time {
		if !interrupted {
			interrupted = true
			add(2, 7)
		}
		return eachSecond(t)
	})
	if p.Used != 7 || p.End.Unix() != 3 {
		t.Errorf("%d bytes count until second %d, want 7 until 3", p.Used, p.End.Unix())
	}
}
