package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestTheDocumentedSystemdUnitIsValid(t *testing.T) {
	t.Parallel()
	page := testkit.Must(os.ReadFile("../../docs/proxy.md"))
	unit := regexp.MustCompile("(?s)```ini\n(.*?)```").FindStringSubmatch(string(page))[1]
	args := strings.Fields(regexp.MustCompile(`ExecStart=\S+ (.*)`).FindStringSubmatch(strings.ReplaceAll(unit, "\\\n", ""))[1])
	if out, err := command(t, append(args, "--help")...).CombinedOutput(); err != nil {
		t.Errorf("its flags: %v, %s", err, out)
	}

	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip(err)
	}
	path := filepath.Join(t.TempDir(), "throttle.service")
	testkit.OK(os.WriteFile(path, []byte(strings.ReplaceAll(unit, "/usr/local/bin/throttle", binary)), 0o600))
	testkit.OK(os.Chmod(path, 0o644))
	// A misspelt key is only a warning, with status 0.
	if out, err := exec.Command("systemd-analyze", "verify", path).CombinedOutput(); err != nil || strings.Contains(string(out), "throttle.service") {
		t.Errorf("%v, %s", err, out)
	}
}
