package throttle_test

import (
	"encoding/json"
	"flag"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

// typedRates maps each text of testdata/rates.tsv to its result.
func typedRates() map[string]string {
	rows := map[string]string{}
	for line := range strings.Lines(string(testkit.Must(os.ReadFile("testdata/rates.tsv")))) {
		if text, want, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "\t"); ok {
			rows[text] = want
		}
	}
	return rows
}

func TestParseRateReadsWhatPeopleType(t *testing.T) {
	causes := map[string]string{
		"10mb/s": "write 10MB/s or 10Mbit/s", "10Mb": "bits or bytes?", "10mbps": "bits or bytes?",
		"1,5MB": "comma", "1,000,000": "comma", "0MB/s": `"off"`, "0.5": "below 1 B/s", "4bit": "below 1 B/s",
		"-1M": "negative", "99999999TB": "too large", "10MB/min": "only rates per second",
		"50%": `unknown unit "%"; use B, kB`, "NaN": "not a number", "": "empty",
	}
	for text, want := range typedRates() {
		for _, typed := range []string{text, "\ufeff\t" + strings.ReplaceAll(text, " ", "\u00a0 ") + "\r\n"} {
			r, err := throttle.ParseRate(typed)
			got := strconv.FormatInt(int64(r), 10)
			if r == throttle.Unlimited {
				got = "unlimited"
			}
			if cause, bad := causes[text]; bad != strings.HasPrefix(want, "error") {
				t.Errorf("%q has no cause listed", text)
			} else if bad && (err == nil || !strings.Contains(err.Error(), cause)) || !bad && got != want {
				t.Errorf("ParseRate(%q) = %s, %v, want %s", typed, got, err, want)
			}
		}
	}
}

func TestParseRateIgnoresCaseAndSpaceThatMeanNothing(t *testing.T) {
	for text, want := range map[string]throttle.Rate{
		"10 MIB / S": 10 * throttle.MiB, "100 MBIT/SEC": 12_500_000, "OFF": throttle.Unlimited, "1 000 000": throttle.MB,
		"2 megabytes per second": 2 * throttle.MB, "1.1GB": 1_100_000_000, "010": 10, "5.": 5,
		"1e+07": 10 * throttle.MB, "1.5E3 kB/s": 1_500_000, "25e-1": 2, "0x400": 1024,
	} {
		if got, err := throttle.ParseRate(text); got != want {
			t.Errorf("ParseRate(%q) = %d, %v, want %d", text, got, err, want)
		}
	}
	for text, cause := range map[string]string{
		strings.Repeat("9", throttle.MB): "too long", "10MBPS": "bits or bytes?", "1 0M": "unknown unit",
		"1e999999999999999999999": "too large", "1e-999999999": "below 1 B/s", "1e": "unknown unit", "-1": `write "off"`,
		"Sat,0": "timetable", "08:00,1M 19:00,off": "timetable", "10M,": "only one rate", "1, 5M": "decimal mark",
	} {
		if _, err := throttle.ParseRate(text); err == nil || !strings.Contains(err.Error(), cause) || len(err.Error()) > 200 {
			t.Errorf("ParseRate(%.20q) = %v, want a short error with %q", text, err, cause)
		}
	}
}

func TestRatePrintsWhatParsesBack(t *testing.T) {
	for r, want := range map[throttle.Rate]string{
		1: "1B/s", 1500: "1.5kB/s", 1.5 * throttle.MiB: "1.5MiB/s", 1_000_001: "1000001B/s", throttle.Unlimited: "unlimited",
	} {
		if r.String() != want {
			t.Errorf("%d prints as %s, want %s", r, r, want)
		}
	}
	limitertest.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]int64{1, 125, throttle.KiB, throttle.MB, throttle.GiB}).Draw(t, "unit")
		r := throttle.Rate(unit * rapid.Int64Range(1, math.MaxInt64/unit).Draw(t, "count"))
		if got, err := throttle.ParseRate(r.String()); got != r {
			t.Fatalf("%d prints as %s, which reads as %d, %v", r, r, got, err)
		}
	})
}

func TestRateAsFlagAndJSON(t *testing.T) {
	var r, back throttle.Rate
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.Var(&r, "rate", "")
	testkit.OK(flags.Parse([]string{"-rate", "8 Mbit"}))
	if r.Set("fast") == nil {
		t.Error("Set took a word")
	}
	text := testkit.Must(json.Marshal(r))
	testkit.OK(json.Unmarshal(text, &back))
	if string(text) != `"1MB/s"` || back != throttle.MB {
		t.Errorf("got %s and %d, want 1MB/s", text, back)
	}
	if _, err := json.Marshal(throttle.Rate(-1)); err == nil {
		t.Error("a negative rate was written, and could not be read back")
	}
}

func TestRateFromJSON(t *testing.T) {
	const before = 77
	for literal, want := range map[string]throttle.Rate{
		`1048576`: throttle.MiB, `1048576.0`: throttle.MiB, `1e+07`: 10 * throttle.MB, `"1e+07"`: 10 * throttle.MB,
		`"1MB\/s"`: throttle.MB, `0`: throttle.Unlimited, `""`: 0, `null`: before,
	} {
		config := struct{ Up throttle.Rate }{before}
		if err := json.Unmarshal([]byte(`{"up":`+literal+`}`), &config); config.Up != want || err != nil {
			t.Errorf("%s loads as %d, %v, want %d", literal, config.Up, err, want)
		}
	}
	for literal, cause := range map[string]string{`-1`: `"off"`, `1e999`: "too large", `0.5`: "below 1 B/s", `[1]`: "not a number"} {
		r := throttle.Rate(before)
		if err := json.Unmarshal([]byte(literal), &r); r != before || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s loads as %d, %v, want an error with %s", literal, r, err, cause)
		}
	}
}

func TestAnUnsetRateComesBackUnset(t *testing.T) {
	var saved, loaded struct{ Up throttle.Rate }
	loaded.Up = throttle.MB
	testkit.OK(json.Unmarshal(testkit.Must(json.Marshal(saved)), &loaded))
	testkit.Near(t, "rate", loaded.Up, 0, 0)
}

func FuzzParseRate(f *testing.F) {
	for text := range typedRates() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := throttle.ParseRate(text)
		if err != nil {
			return
		}
		if back, err := throttle.ParseRate(r.String()); r <= 0 || back != r {
			t.Errorf("%q is %d, which prints as %s and reads back as %d, %v", text, r, r, back, err)
		}
	})
}
