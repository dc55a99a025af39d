package local

import "testing"

func TestALightMemberTakesAtMostTenThousandTurnsASecond(t *testing.T) {
	l := leaseHolder{weight: 1, busyWeight: maxWeight, rate: 1e9}
	if got := l.quantum(); got != 1e5 {
		t.Errorf("a turn is %d bytes, want 100000", got)
	}
}
