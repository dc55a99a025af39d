package settings

import (
	"strings"
	"testing"
	"time"

	"github.com/knadh/koanf/v2"
	"github.com/spf13/viper"
	"gopkg.in/yaml.v3"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
	"github.com/throttle/throttle/timetable"
)

type config struct {
	Up      throttle.Rate
	Hours   timetable.Timetable
	Weekend *timetable.Timetable
	Volume  quota.Plan
	Timeout time.Duration
}

// A yamlText is a koanf.Provider.
type yamlText string

func (y yamlText) ReadBytes() ([]byte, error) { return []byte(y), nil }

func (y yamlText) Read() (values map[string]any, err error) {
	err = yaml.Unmarshal([]byte(y), &values)
	return values, err
}

var loaders = map[string]func(text string) (config, error){
	"viper": func(text string) (config, error) {
		v := viper.New()
		v.SetConfigType("yaml")
		testkit.OK(v.ReadConfig(strings.NewReader(text)))
		return fromViper(v)
	},
	"koanf": func(text string) (config, error) {
		k := koanf.New(".")
		testkit.OK(k.Load(yamlText(text), nil))
		return fromKoanf(k)
	},
}

func TestTheHookLoadsWhatJSONWould(t *testing.T) {
	for name, load := range loaders {
		for literal, want := range map[string]throttle.Rate{
			`1048576`: throttle.MiB, `1048576.0`: throttle.MiB, `1e+07`: 10 * throttle.MB, `9007199254740993`: 9007199254740993,
			`8 Mbit`: throttle.MB, `""`: 0, `null`: 0, `0`: throttle.Unlimited, `off`: throttle.Unlimited,
		} {
			if got, err := load("up: " + literal); got.Up != want || err != nil {
				t.Errorf("%s: %s loads as %d, %v, want %d", name, literal, got.Up, err, want)
			}
		}
		got, err := load("hours: 08:00,1M 19:00,off\nweekend: 2M\ntimeout: 5s")
		if err != nil || got.Hours.String() != "08:00,1M 19:00,off" || got.Weekend.String() != "2M" || got.Timeout != 5*time.Second {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestTheHookRefusesWhatJSONWould(t *testing.T) {
	for name, load := range loaders {
		for text, cause := range map[string]string{
			"up: -1": `"off"`, "up: 0.0": `"off"`, "up: 0.5": "below 1 B/s", "up: 1e30": "too large", "up: true": "not a number",
			"up: 10mb": "bits or bytes", "hours: {'08:00': 1M}": "cannot unmarshal", "weekend: {'08:00': 1M}": "cannot unmarshal",
		} {
			if got, err := load(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: %s loads as %v, %v, want an error with %s", name, text, got, err, cause)
			}
		}
	}
}

func TestTheHookLoadsAPlan(t *testing.T) {
	for name, load := range loaders {
		if got, err := load("volume: 500 GB per month"); got.Volume.String() != "500GB/month" || err != nil {
			t.Errorf("%s: it loads as %v, %v", name, got.Volume, err)
		}
	}
}
