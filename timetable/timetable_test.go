package timetable

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

// In virtual time it is Saturday, 2000-01-01, 00:00 UTC.
var saturday = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

const day = 24 * time.Hour

func TestAt(t *testing.T) {
	for text, want := range map[string]map[time.Duration]throttle.Rate{
		"08:00,512KiB/s 19:00,off Sat-00:00,10M": {
			-1: throttle.Unlimited, 0: 10 << 20, 8*time.Hour - 1: 10 << 20, 8 * time.Hour: 512 << 10, day: throttle.Unlimited,
		},
		"Mon-Fri-08:00,1M Mon-Fri-18:00,pause": {day + 9*time.Hour: 0, 2*day + 9*time.Hour: 1 << 20, 6*day + 18*time.Hour: 0},
		"Fri-Mon-12:00,1k 0:00,0":              {day + 13*time.Hour: 1024, 2*day + 13*time.Hour: 1024, 3*day + 13*time.Hour: throttle.Unlimited},
		"Wed-12:00,5B":                         {0: 5, 6 * day: 5},
		"10 MB/s":                              {0: 10e6},
		"Pause":                                {0: 0},
	} {
		table := testkit.Must(Parse("TZ=UTC " + text))
		for after, rate := range want {
			if got, paused := table.At(saturday.Add(after)); got != rate || paused != (rate == 0) {
				t.Errorf("%q at %v = %v, %v, want %v", text, saturday.Add(after), got, paused, rate)
			}
		}
	}
	if rate, _ := new(Timetable).At(saturday); rate != throttle.Unlimited {
		t.Errorf("the zero timetable gives %v", rate)
	}
	if zone := testkit.Must(Parse("8:00,1M")).zone; zone != time.Local {
		t.Errorf("the default zone is %v", zone)
	}
}

var spellings = []string{
	"TZ=America/New_York Mon-Fri-08:00,1MiB/s 19:00,off Sat-00:00,pause",
	"Sat-00:00,pause 19:00,off Mon-Fri-08:00,1M TZ=America/New_York",
	"tz=america/new_york mon-fri-8:00,1m 19:00,OFF SAT-0:00,PAUSE",
	"TZ = AMERICA/NEW_YORK;Monday-Friday-08:00,1M;19:00,0;;Saturday-00:00,pause;",
	"\ufeffTZ=America/New_York\r\n\r\n# office hours, 9:00,ish\r\nMon – Fri 08:00 , 1 MiB / s # slow\r\n\t19:00,\u00a0off\r\nSat 00:00,pause\r\n",
	"TZ=America/New_York Mon-Fri-08:00,1M, 19:00,unlimited, Sat-00:00,pause",
}

func TestSpellingsAndOrderDoNotMatter(t *testing.T) {
	want := testkit.Must(Parse(spellings[0]))
	for _, text := range spellings {
		got, err := Parse(text)
		if err != nil || !slices.Equal(got.slots, want.slots) || len(got.slots) != 13 || got.zone.String() != "America/New_York" {
			t.Errorf("Parse(%q) = %v, %v", text, got, err)
		}
	}
}

func sameMeaning(a, b *Timetable) bool {
	return slices.Equal(a.slots, b.slots) && a.zone.String() == b.zone.String()
}

func TestATimetableInAConfigKeepsItsMeaning(t *testing.T) {
	type config struct{ Hours Timetable }
	for _, text := range append(spellings, "pause", "8:00,1M\n9:00,0\n10:00,2M") {
		saved, loaded := config{*testkit.Must(Parse(text))}, config{}
		file := testkit.Must(json.Marshal(saved))
		if err := json.Unmarshal(file, &loaded); err != nil || !sameMeaning(&loaded.Hours, &saved.Hours) {
			t.Errorf("%s loads as %v, %v", file, loaded, err)
		}
	}
	loaded := config{*testkit.Must(Parse("1M"))}
	if err := json.Unmarshal([]byte(`{"Hours":"25:00,1M"}`), &loaded); err == nil || loaded.Hours.String() != "1M" {
		t.Errorf("a bad timetable loads as %v, %v", loaded, err)
	}
	testkit.OK(json.Unmarshal([]byte(`{"Hours":""}`), &loaded))
	for _, table := range []*Timetable{nil, &loaded.Hours, testkit.Must(Parse(Timetable{}.String()))} {
		if rate, paused := table.At(saturday); rate != throttle.Unlimited || paused {
			t.Errorf("an unset timetable gives %v, %v", rate, paused)
		}
	}
}

var mistakes = map[string]string{
	"":                            "empty",
	"# only a comment":            "empty",
	"08:00,1M 9:00,2M 8:00,3M":    `"8:00,3M" repeats "08:00,1M"`,
	"08:00,1M Sat-08:00,2M":       `"Sat-08:00,2M" repeats "08:00,1M" on Saturday`,
	"08:00,1M 24:00,2M":           `"24:00,2M": there is no such time`,
	"08:60,1M":                    `"08:60,1M": there is no such time`,
	"08:00,1M Mo-09:00,2M":        `"Mo-09:00,2M": unknown day "Mo"`,
	"08:00,1M Mon-Fry-09:00,2M":   `unknown day "Fry"`,
	"08:00,1M 19:00 off":          `"19:00 off": write a time, a comma`,
	"08:00, 19:00,off":            `"08:00": write a time, a comma`,
	"8:5,1M":                      `"8:5,1M": write a time`,
	"8.00,1M":                     `"8.00,1M": write a time`,
	"1M 08:00,2M":                 `"1M": write a time`,
	"08:00,512":                   "write 512KiB or 512B",
	"500\n800k":                   "more than one value",
	"Mon,Wed-08:00,1M":            "write a time, a comma",
	"8am,1M 7pm,off":              "write a time, a comma",
	"08:00,1M,19:00,off":          "between two slots",
	"Sat,0":                       "write a time, a comma",
	"08:00,1e6":                   "write 1e6KiB or 1e6B",
	"1,5M":                        "a comma may be",
	"0.5":                         "write 0.5KiB or 0.5B",
	"08:00,10M:1M":                "up:down",
	"08:00,10:20":                 "up:down",
	"off:10M":                     "up:down",
	"rate: 5M":                    `starts with the name "rate"`,
	"RATE_LIMIT=5M":               `starts with the name "RATE_LIMIT"`,
	`{"rate": "5M"}`:              `starts with the name "rate"`,
	"TZ=UTC\nhours: 08:00,1M":     `starts with the name "hours"`,
	"-L 5M":                       `starts with the name "-L"`,
	"--bwlimit=5M":                `starts with the name "--bwlimit"`,
	"Weekdays 08:00,1M":           "write a time, a comma",
	`"5M"`:                        "quotes",
	"'08:00,1M 19:00,off'":        "quotes",
	"5M\n6M":                      "more than one value",
	"1.000.000":                   "may group digits",
	"1'000k":                      "may group digits",
	"10M:off":                     "up:down",
	"08:00,10mb":                  "bits or bytes?",
	"08:00,1,5M":                  "a comma may be",
	"TZ=Mars/Olympus 08:00,1M":    `unknown time zone "Mars/Olympus"`,
	"TZ=../../etc/hosts 08:00,1M": "unknown time zone",
	"TZ=UTC TZ=UTC 08:00,1M":      "twice",
	"\xff\xfe1\x00M\x00":          "not UTF-8",
	strings.Repeat(" ", 1<<20):    "64 KiB",
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range mistakes {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.40q) = %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range mistakes {
		f.Add(text[:min(len(text), 100)])
	}
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		table, err := Parse(text)
		if err != nil {
			return
		}
		if len(table.slots) == 0 {
			t.Fatal("no slots, and so no limit")
		}
		if back, err := Parse(table.String()); err != nil || !sameMeaning(back, table) {
			t.Fatalf("%q prints as %q, which reads as %v, %v", text, table, back, err)
		}
		table.zone = time.UTC
		for _, s := range table.slots {
			rate, paused := table.At(saturday.Add(day + time.Duration(s.minute)*time.Minute))
			if (value{rate, paused}) != s.value || paused == (rate > 0) {
				t.Fatalf("slot %v gives %v, %v", s, rate, paused)
			}
		}
	})
}

// A journal is a target that writes down what happens to it.
type journal struct {
	now     func() time.Time
	entries []string
}

func (j *journal) note(what string) error {
	j.entries = append(j.entries, j.now().UTC().Format("15:04:05 ")+what)
	return nil
}

func (j *journal) SetRate(r throttle.Rate) error { return j.note(r.String()) }
func (j *journal) Pause() error                  { return j.note("pause") }
func (j *journal) Resume() error                 { return j.note("resume") }

func TestTheSlotForThePresentTimeApplies(t *testing.T) {
	testkit.Simulation(t)
	const text = "TZ=Europe/Berlin 00:00,1B 02:30,2B 03:15,pause 09:00,3B"
	for name, c := range map[string]struct {
		start string
		jump  time.Duration // after ten minutes
		want  []string
	}{
		"the clocks go forward": {"2026-03-29 00:00", 0, []string{"00:00:00 1B/s", "00:00:00 resume", "01:00:00 2B/s", "01:15:00 pause"}},
		"the clocks go back": {"2026-10-25 00:00", 0, []string{
			"00:00:00 1B/s", "00:00:00 resume", "00:30:00 2B/s", "01:00:00 1B/s", "01:30:00 2B/s", "02:15:00 pause",
		}},
		"the machine sleeps": {"2026-01-10 03:00", 8 * time.Hour, []string{"03:00:00 pause", "11:10:01 3B/s", "11:10:01 resume"}},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			var offset atomic.Int64
			offset.Store(int64(time.Until(testkit.Must(time.Parse("2006-01-02 15:04", c.start)))))
			time.AfterFunc(10*time.Minute+time.Millisecond, func() { offset.Add(int64(c.jump)) })
			j := &journal{now: func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }}
			err := testkit.Must(Parse(text)).apply(testkit.For(t, 3*time.Hour), j, j.now)
			if diff := cmp.Diff(c.want, j.entries); diff != "" || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%v\n%s", err, diff)
			}
		})
	}
}

func TestATransferThatIsRunningFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := testkit.Must(bucket.New(1))
		go func() { _ = testkit.Must(Parse("TZ=UTC 0:00,1kB 0:01,pause 0:05,10kB")).Apply(t.Context(), lim) }()
		took := testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), lim, 160_000)) })
		testkit.Near(t, "time", took, 5*time.Minute+10*time.Second, 0)
	})
}

type refuser struct{}

func (refuser) SetRate(throttle.Rate) error { return io.ErrClosedPipe }

func TestATargetThatCannotFollowIsAnError(t *testing.T) {
	if err := testkit.Must(Parse("1M")).Apply(t.Context(), refuser{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Apply = %v", err)
	}
	if err := testkit.Must(Parse("0:00,1M 1:00,pause")).Apply(t.Context(), refuser{}); err == nil || !strings.Contains(err.Error(), "no Pause") {
		t.Errorf("Apply = %v", err)
	}
}
