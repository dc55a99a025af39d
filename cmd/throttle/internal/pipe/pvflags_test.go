package pipe

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestIntervals(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"2": 2 * time.Second, " .5\r": 500 * time.Millisecond, "0": 100 * time.Millisecond, "5 M": 5 * time.Minute,
		"": 0, "-1": 0, "NaN": 0, "1e99": 0, "99999999999999999999": 0,
	} {
		if got, err := parseInterval(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("parseInterval(%q) = %v, %v, want %v", text, got, err, want)
		}
	}
}

func TestEachRefusedFlagSaysWhatToUse(t *testing.T) {
	for _, refused := range refusedFlags {
		for _, args := range [][]string{{"-p" + refused.letter, "x"}, {"--" + refused.name + "=x"}} {
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			flags.SetOutput(io.Discard)
			new(Mode).Define(flags)
			err := flags.ParseAll(args, func(f *pflag.Flag, value string) error { return SetFlag(flags, f, value) })
			if err == nil || !strings.Contains(err.Error(), refused.instead) || strings.Contains(err.Error(), "\n") {
				t.Errorf("%q: %v, want one line with %q", args, err, refused.instead)
			}
		}
	}
}
