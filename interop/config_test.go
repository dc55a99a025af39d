package interop

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	burntsushi "github.com/BurntSushi/toml"
	pelletier "github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
	"gopkg.in/yaml.v3"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/timetable"
)

type config struct {
	Up    throttle.Rate
	Hours timetable.Timetable
}

// A format reads and writes config files. Its layout is a file that sets Up.
type format struct {
	layout string
	load   func([]byte, any) error
	save   func(any) ([]byte, error)
}

var formats = map[string]format{
	"json":            {`{"up": %s}`, json.Unmarshal, json.Marshal},
	"yaml":            {"up: %s\n", yaml.Unmarshal, yaml.Marshal},
	"BurntSushi toml": {"up = %s\n", burntsushi.Unmarshal, burntsushi.Marshal},
	"pelletier toml":  {"up = %s\n", loadTOML, pelletier.Marshal},
}

func (f format) rate(literal string) (throttle.Rate, error) {
	c := config{Up: 77}
	err := f.load(fmt.Appendf(nil, f.layout, literal), &c)
	return c.Up, err
}

func TestEveryFormatLoadsTheSameRate(t *testing.T) {
	for name, f := range formats {
		literals := map[string]throttle.Rate{
			`1048576`: throttle.MiB, `1048576.0`: throttle.MiB, `1e+07`: 10 * throttle.MB, `2.5E3`: 2500, `1.9999999`: 1,
			`9007199254740993`: 9007199254740993, `"1e+07"`: 10 * throttle.MB, `"8 Mbit"`: throttle.MB, `""`: 0,
			`0`: throttle.Unlimited, `"0"`: throttle.Unlimited, `"off"`: throttle.Unlimited,
		}
		if name != "json" {
			literals[`1_000_000`], literals[`0x100000`], literals[`+5`] = throttle.MB, throttle.MiB, 5
		}
		for literal, want := range literals {
			if got, err := f.rate(literal); got != want || err != nil {
				t.Errorf("%s: %s loads as %d, %v, want %d", name, literal, got, err, want)
			}
		}
	}
}

func TestEveryFormatRefusesTheSameRates(t *testing.T) {
	for name, f := range formats {
		for literal, cause := range map[string]string{
			`-1`: `"off"`, `0.0`: `"off"`, `"500.000"`: "separator", `0.5`: "below 1 B/s", `1e-9`: "below 1 B/s", `1e30`: "too large", `1e300`: "too large", `true`: "not a number",
		} {
			if got, err := f.rate(literal); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: %s loads as %d, %v, want an error with %s", name, literal, got, err, cause)
			}
		}
	}
}

func TestEveryFormatLoadsWhatItSaved(t *testing.T) {
	hours := *testkit.Must(timetable.Parse("TZ=UTC\n08:00,1M # days\n19:00,pause"))
	noon := time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)
	for name, f := range formats {
		for _, saved := range []config{{}, {throttle.Unlimited, hours}, {1_000_001, hours}} {
			var loaded config
			text := testkit.Must(f.save(saved))
			err := f.load(text, &loaded)
			got, _ := loaded.Hours.At(noon)
			if want, _ := saved.Hours.At(noon); err != nil || loaded.Up != saved.Up || got != want {
				t.Errorf("%s: %s loads as %v, %v", name, text, loaded, err)
			}
		}
	}
}

func TestOmitEmptyKeepsATimetableThatIsSet(t *testing.T) {
	type sparse struct {
		Hours timetable.Timetable `json:",omitzero" toml:",omitempty" yaml:",omitempty"`
	}
	for name, f := range formats {
		var loaded sparse
		text := testkit.Must(f.save(sparse{*testkit.Must(timetable.Parse("08:00,1M 19:00,off"))}))
		if err := f.load(text, &loaded); err != nil || loaded.Hours.String() != "08:00,1M 19:00,off" {
			t.Errorf("%s: %q loads as %v, %v", name, text, loaded, err)
		}
		if text := testkit.Must(f.save(sparse{})); strings.Contains(string(text), "ours") {
			t.Errorf("%s: an unset timetable is saved as %q", name, text)
		}
	}
}

func TestEveryFormatRefusesAMappingOrAList(t *testing.T) {
	for name, f := range formats {
		mapping := `{"08:00": "1M"}`
		if strings.HasSuffix(name, "toml") {
			mapping = `{"08:00" = "1M"}`
		}
		for _, field := range []string{"up", "hours"} {
			for _, literal := range []string{mapping, `{}`, `["08:00,1M"]`} {
				var c config
				text := fmt.Appendf(nil, strings.Replace(f.layout, "up", field, 1), literal)
				if err := f.load(text, &c); err == nil {
					t.Errorf("%s: %s loads as %v", name, text, c)
				}
			}
		}
	}
}

// This is why docs/config.md has a recipe for it.
func TestPelletierAloneBypassesTheParser(t *testing.T) {
	var c config
	if err := pelletier.Unmarshal([]byte("up = -1\n[hours]\nday = '1M'"), &c); err != nil || c.Up != -1 || !c.Hours.IsZero() {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestARateIsAPflagValue(t *testing.T) {
	var r throttle.Rate
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.VarP(&r, "limit", "L", "")
	testkit.OK(flags.Parse([]string{"-L8Mbit"}))
	if r != throttle.MB || !strings.Contains(flags.FlagUsages(), "--limit rate") {
		t.Errorf("got %v, and the usage %q", r, flags.FlagUsages())
	}
}
