package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

func TestEveryFormatKeepsAPlanAndRefusesAMapping(t *testing.T) {
	const text = "1TB/month from 15 TZ=UTC"
	type config struct {
		Up quota.Plan `json:",omitzero" toml:",omitempty" yaml:",omitempty"`
	}
	for name, f := range formats {
		var loaded config
		saved := testkit.Must(f.save(config{testkit.Must(quota.Parse(text))}))
		if err := f.load(saved, &loaded); err != nil || loaded.Up.String() != text {
			t.Errorf("%s: %q loads as %v, %v", name, saved, loaded, err)
		}
		mapping := `{"size": "1TB"}`
		if strings.HasSuffix(name, "toml") {
			mapping = `{size = "1TB"}`
		}
		for _, literal := range []string{mapping, "500"} {
			if err := f.load(fmt.Appendf(nil, f.layout, literal), &loaded); err == nil {
				t.Errorf("%s: %s was loaded", name, literal)
			}
		}
	}
}
