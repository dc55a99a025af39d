package quota_test

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

func plan(s string) quota.Plan { return testkit.Must(quota.Parse(s)) }

func date(s string) time.Time { return testkit.Must(time.Parse("2006-01-02 15:04 -0700", s)) }

var spellings = map[string]string{
	"500GB/month":                            "500GB/month",
	"\ufeff 500\u00a0GB / Month \r\n":        "500GB/month",
	"500 GB per month":                       "500GB/month",
	"500 gigabytes a month":                  "500GB/month",
	"0.5TB monthly":                          "500GB/month",
	"500GB/mo from 1":                        "500GB/month",
	"20G/d tz=utc":                           "20GiB/day TZ=UTC",
	"TZ=Europe/Berlin 1TB/month from 15":     "1TB/month from 15 TZ=Europe/Berlin",
	"1TB each month, from the 31st, TZ=UTC":  "1TB/month from 31 TZ=UTC",
	"8Gbit an hour":                          "1GB/hour",
	"50GB/week from sun TZ=america/new_york": "50GB/week from Sunday TZ=America/New_York",
	"50GB weekly from Monday":                "50GB/week",
	"20GB/28days":                            "20GB/28days",
	"20 GB every 28 Days, From 2026-1-5":     "20GB/28days from 2026-01-05",
	"20GB/30d from 2026-01-05 TZ=UTC":        "20GB/30days from 2026-01-05 TZ=UTC",
	"1000/h":                                 "1kB/hour",
}

var mistakes = map[string]string{
	"":                           "write a size and a period",
	"500GB":                      "write a size and a period",
	"500GB/s":                    `unknown period "s"`,
	"500GB/m":                    `unknown period "m"`,
	"500GB/2months":              "unknown period",
	"1GB/0days":                  "from 1 to 3660 days",
	"1GB/28days from 5":          "begins on a date",
	"1GB/28days from 05/01/2026": "begins on a date",
	"1GB/28days from 2026-02-30": "begins on a date",
	"500gb/month":                "bits or bytes?",
	"1,5TB/month":                "a comma may be",
	"0/day":                      "zero lets nothing through",
	"-1GB/day":                   "negative",
	"2PB/month":                  "the most is 1PB",
	"1GB/month from 32":          "from 1 to 31",
	"1GB/month from Monday":      "from 1 to 31",
	"1GB/week from 3":            "a weekday",
	"1GB/day from 3":             "has no first day",
	"1GB/day UTC":                "such as TZ=UTC",
	"1GB/day 5GB/month":          "is not understood",
	"1GB/day TZ=Mars":            "unknown time zone",
	strings.Repeat("1", 1000):    "too long",
}

func TestParse(t *testing.T) {
	for text, want := range spellings {
		if got, err := quota.Parse(text); got.String() != want {
			t.Errorf("Parse(%q) = %v, %v, want %s", text, got, err, want)
		}
	}
	for text, want := range mistakes {
		if _, err := quota.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.40q) = %v, want %q", text, err, want)
		}
	}
}

func TestAPlanLoadsFromJSONAndFlags(t *testing.T) {
	var cfg struct{ Plan, Unset quota.Plan }
	const text = `{"Plan":"1TB/month from 15 TZ=UTC","Unset":""}`
	testkit.OK(json.Unmarshal([]byte(text), &cfg))
	if got := string(testkit.Must(json.Marshal(cfg))); got != text {
		t.Errorf("it comes back as %s", got)
	}
	if json.Unmarshal([]byte(`{"Plan":{"size":1}}`), &cfg) == nil {
		t.Error("an object was loaded")
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.Var(&cfg.Plan, "quota", "")
	if testkit.OK(flags.Parse([]string{"-quota", "5GB/day"})); cfg.Plan.String() != "5GB/day" {
		t.Errorf("the flag gave %v", cfg.Plan)
	}
}

func TestPeriodsFollowTheCalendar(t *testing.T) {
	for _, c := range []struct{ plan, at, want string }{
		{"1/hour TZ=Asia/Kathmandu", "2026-01-01 10:59 +0545", "2026-01-01 11:00 +0545"},
		{"1/hour TZ=Europe/Berlin", "2026-10-25 02:30 +0200", "2026-10-25 02:00 +0100"},
		{"1/hour TZ=Europe/Berlin", "2026-10-25 02:30 +0100", "2026-10-25 03:00 +0100"},
		{"1/day TZ=Europe/Berlin", "2026-10-25 00:00 +0200", "2026-10-26 00:00 +0100"},
		{"1/day TZ=America/Santiago", "2026-09-05 12:00 -0400", "2026-09-06 01:00 -0300"}, // it has no midnight
		{"1/week TZ=UTC", "2026-12-27 23:59 +0000", "2026-12-28 00:00 +0000"},
		{"1/week TZ=UTC", "2026-12-28 00:00 +0000", "2027-01-04 00:00 +0000"},
		{"1/week from Sunday TZ=UTC", "2026-12-27 00:00 +0000", "2027-01-03 00:00 +0000"},
		{"1/month TZ=UTC", "2026-12-31 23:59 +0000", "2027-01-01 00:00 +0000"},
		{"1/month from 15 TZ=UTC", "2026-01-14 23:59 +0000", "2026-01-15 00:00 +0000"},
		{"1/month from 31 TZ=UTC", "2026-01-31 00:00 +0000", "2026-02-28 00:00 +0000"},
		{"1/month from 31 TZ=UTC", "2026-02-28 00:00 +0000", "2026-03-31 00:00 +0000"},
		{"1/month from 30 TZ=UTC", "2028-02-28 12:00 +0000", "2028-02-29 00:00 +0000"},
	} {
		if got := plan(c.plan).End(date(c.at)); !got.Equal(date(c.want)) {
			t.Errorf("%s at %s ends at %v, want %s", c.plan, c.at, got, c.want)
		}
	}
}

// These zones change their clocks at midnight, or by half an hour.
func TestAYearHasOnePeriodForEachDay(t *testing.T) {
	testkit.Simulation(t)
	for _, zone := range []string{"America/Santiago", "America/Havana", "Asia/Beirut", "Atlantic/Azores", "Australia/Lord_Howe"} {
		p, ends := plan("1/day TZ="+zone), map[int64]bool{}
		for at := date("2026-01-01 00:00 +0000"); at.Year() == 2026; at = at.Add(30 * time.Minute) {
			end := p.End(at)
			if ends[end.Unix()] = true; !end.After(at) {
				t.Fatalf("%s: the period of %v ends at %v", zone, at, end)
			}
		}
		testkit.Near(t, "periods in "+zone, len(ends), 366, 0)
	}
}

func FuzzParse(f *testing.F) {
	for _, table := range []map[string]string{spellings, mistakes} {
		for text := range table {
			f.Add(text)
		}
	}
	now := date("2026-01-31 12:00 +0000")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := quota.Parse(text)
		if err != nil {
			return
		}
		again, err := quota.Parse(p.String())
		if err != nil || again.String() != p.String() || !again.End(now).Equal(p.End(now)) {
			t.Errorf("%q is %v, which reads back as %v, %v", text, p, again, err)
		}
		testkit.Within(t, "time to the reset", p.End(now).Sub(now), 1, 32*24*time.Hour)
	})
}
