package main

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/throttle/throttle/internal/test/testkit"
)

// inOwnConsole reports whether the test has a console to itself. If not, it runs the test again in a process that has
// one, because Ctrl-C goes to every process of a console.
func inOwnConsole(t *testing.T) bool {
	const variable = "THROTTLE_TEST_OWN_CONSOLE"
	if os.Getenv(variable) != "" {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		// A process may inherit that it ignores Ctrl-C, and would pass that on to the command.
		if ok, _, err := windows.NewLazySystemDLL("kernel32.dll").NewProc("SetConsoleCtrlHandler").Call(0, 0); ok == 0 {
			t.Fatal(err)
		}
		return true
	}
	again := testkit.Self(t, "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"=1", "THROTTLE_TEST_BINARY="+binary)
	again.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	if out, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	return false
}

func TestACopyThatIsInterruptedWastesNoQuota(t *testing.T) {
	t.Parallel()
	if !inOwnConsole(t) {
		return
	}
	path, flags := withQuota(t, "-q")
	cmd := command(t, flags...)
	in, out := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
	stderr := background(t, cmd)
	testkit.Must(in.Write([]byte("seven b")))
	testkit.Must(io.CopyN(io.Discard, out, 7))
	testkit.OK(windows.GenerateConsoleCtrlEvent(windows.CTRL_C_EVENT, 0))
	if err := cmd.Wait(); windows.NTStatus(cmd.ProcessState.ExitCode()) != windows.STATUS_CONTROL_C_EXIT {
		t.Errorf("it ended with %v and %q", err, stderr)
	}
	wantUsage(t, path, `^7B of`)
}
