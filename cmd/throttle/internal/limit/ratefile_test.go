package limit

import (
	"os"
	"testing"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestReloadTakesTheRateFileAtOnce(t *testing.T) {
	path, flags := testkit.File(t, []byte("1MB")), pflag.NewFlagSet("", pflag.ContinueOnError)
	var f Flags
	f.Define(flags)
	f.DefineTotals()
	testkit.OK(flags.Parse([]string{"--rate-file", path, "--up=off"}))
	testkit.Must(f.StartTotals())
	for _, c := range []struct{ text, want string }{
		{"2MB", "up: off; down: 2MB/s (16.0 Mbit/s)"},
		{"fast", "up: off; down: 2MB/s (16.0 Mbit/s)"},
		{"pause", "up: off; down: paused"},
	} {
		testkit.OK(os.WriteFile(path, []byte(c.text), 0o600))
		f.Reload()
		f.file.mu.Lock()
		if f.file.current.text != c.text {
			t.Errorf("after a reload of %q, the last reading is %q", c.text, f.file.current.text)
		}
		f.file.mu.Unlock()
		testkit.Eventually(t, c.want, func() bool { return f.State() == c.want })
	}
}
