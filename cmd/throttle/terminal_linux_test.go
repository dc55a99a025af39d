package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// terminal gives cmd a terminal for standard error, starts it, and returns what it shows.
func terminal(t *testing.T, cmd *exec.Cmd, columns uint16) (screen *transcript, closed <-chan struct{}) {
	t.Helper()
	master := testkit.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	fd := int(master.Fd())
	testkit.OK(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	testkit.OK(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	name := fmt.Sprint("/dev/pts/", testkit.Must(unix.IoctlGetUint32(fd, unix.TIOCGPTN)))
	slave := testkit.Must(os.OpenFile(name, os.O_RDWR|syscall.O_NOCTTY, 0))
	cmd.Stderr = slave
	testkit.OK(cmd.Start())
	testkit.OK(slave.Close())
	screen, done := new(transcript), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(screen, master)
		_ = master.Close()
	}()
	return screen, done
}

func TestATerminalShowsProgress(t *testing.T) {
	data := testkit.Data(512 << 10)
	for name, c := range map[string]struct {
		args    []string
		columns uint16
		want    []string
	}{
		"a file":          {[]string{testkit.File(t, data)}, 100, []string{"limit: 1MiB/s (8.39 Mbit/s)", "512KiB of 512KiB 100% [====", "iB/s 0:00:00 left"}},
		"a narrow window": {[]string{"-s", "512k"}, 40, []string{"512KiB [", "iB/s 0:00:00 left"}},
		"a wrong size":    {[]string{"-s", "128k"}, 100, []string{"512KiB of 128KiB 400%", "-:--:-- left"}},
		"a given width":   {[]string{"-s", "512k", "-pb", "-w20"}, 100, []string{"\r 512KiB [=========]\r\n"}},
		"the finish":      {[]string{"-s", "512k", "-I"}, 100, []string{"\r ends "}},
		"a pipe":          {nil, 100, []string{"512KiB ", "iB/s"}},
		"quiet":           {[]string{"-q"}, 100, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out bytes.Buffer
			cmd := command(t, append(c.args, "-L1M")...)
			cmd.Stdin, cmd.Stdout = bytes.NewReader(data), &out
			screen, closed := terminal(t, cmd, c.columns)
			if err := cmd.Wait(); err != nil || !bytes.Equal(out.Bytes(), data) {
				t.Errorf("%v, with %d bytes of output", err, out.Len())
			}
			<-closed
			for _, want := range c.want {
				if !strings.Contains(screen.String(), want) {
					t.Errorf("%q is not in %q", want, screen)
				}
			}
			if c.want == nil && screen.String() != "" {
				t.Errorf("it showed %q", screen)
			}
		})
	}
}

// inShell runs a script with job control on a terminal of its own, and returns all that was sent to the terminal. The
// script's $0 is the command, and $1 is a file of 1 MB.
func inShell(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-mc", script, binary, testkit.File(t, make([]byte, 1e6)))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	screen, closed := terminal(t, cmd, 80)
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v, after %q", err, screen)
	}
	<-closed
	return screen.String()
}

// shown returns the lines that a terminal ends up with, for output whose only controls are CR and LF.
func shown(output string) (lines []string) {
	for line := range strings.SplitSeq(output, "\n") {
		var cells string
		for part := range strings.SplitSeq(line, "\r") {
			cells = part + cells[min(len(part), len(cells)):]
		}
		lines = append(lines, cells)
	}
	return lines
}

func TestTheBarLeavesOtherProgramsAlone(t *testing.T) {
	for name, c := range map[string]struct{ other, want string }{
		"an error":          {`echo ERROR >&2`, "ERROR"},
		"a password prompt": {`stty -echo <&2; sleep .3; printf Password: >&2; sleep .6; echo >&2; stty echo <&2`, "Password:"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output := inShell(t, `"$0" -L 1MB "$1" | { head -c 500k >/dev/null; `+c.other+`; cat >/dev/null; }`)
			screen := strings.Join(shown(output), "\n")
			if strings.Contains(output, "\x1b") || !strings.Contains(screen, c.want) || !strings.Contains(screen, "100%") {
				t.Errorf("the screen ends up as %q, from %q", screen, output)
			}
		})
	}
}

func TestThereIsNoBarInTheBackground(t *testing.T) {
	t.Parallel()
	if output := inShell(t, `"$0" -L 2MB "$1" >/dev/null & wait $!`); strings.Contains(output, "left") {
		t.Errorf("it showed %q", output)
	}
}
