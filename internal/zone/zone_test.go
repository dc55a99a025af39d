package zone

import (
	"testing"
	"time"
)

// fellBack is what package time makes of a TZ that it cannot load.
var fellBack = time.FixedZone("UTC", 0)

func TestTheZoneOfTheEnvironmentApplies(t *testing.T) {
	for _, c := range []struct {
		system           *time.Location
		tz               string
		january, july    string
		wantsExplanation bool
	}{
		{fellBack, "JST-9", "21:00", "21:00", false},
		{fellBack, ":JST-9", "21:00", "21:00", false},
		{fellBack, "<+0530>-5:30", "17:30", "17:30", false},
		{fellBack, "CET-1CEST,M3.5.0,M10.5.0/3", "13:00", "14:00", false},
		{fellBack, "AEST-10AEDT,M10.1.0,M4.1.0/3", "23:00", "22:00", false},
		{fellBack, "UTC0", "12:00", "12:00", false},
		{fellBack, "UTC", "12:00", "12:00", false},
		{fellBack, "", "12:00", "12:00", false},
		{fellBack, "Europe/Berln", "12:00", "12:00", true},
		{fellBack, "JST", "12:00", "12:00", true},
		{fellBack, "/no/such/file", "12:00", "12:00", true},
		{time.UTC, "JST-9", "12:00", "12:00", false},
		{time.FixedZone("Local", 3600), "JST-9", "13:00", "13:00", false},
	} {
		zone, err := local(c.system, c.tz)
		noon := func(m time.Month) string {
			return time.Date(2026, m, 15, 12, 0, 0, 0, time.UTC).In(zone).Format("15:04")
		}
		if noon(time.January) != c.january || noon(time.July) != c.july || (err != nil) != c.wantsExplanation {
			t.Errorf("TZ=%s: noon UTC is %s and %s, with %v", c.tz, noon(time.January), noon(time.July), err)
		}
	}
}
