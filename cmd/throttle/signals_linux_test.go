package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// printSignals is a program that prints a word for each signal.
const printSignals = `for s in HUP INT QUIT TERM USR2; do trap "echo $s >&2; again=1" $s; done
echo ready >&2; while again=; read line || [ "$again" ]; do :; done`

// withDefaultSignals undoes, for the commands of a test, that a shell has its background jobs ignore some signals.
func withDefaultSignals(t *testing.T) {
	c := make(chan os.Signal, 1)
	signal.Notify(c, syscall.SIGHUP, syscall.SIGINT)
	t.Cleanup(func() { signal.Stop(c) })
}

func TestAProgramGetsEachSignalOnce(t *testing.T) {
	withDefaultSignals(t)
	for name, prefix := range map[string]string{"in the job's group": "exec", "in a group of its own": "exec setsid"} {
		t.Run(name, func(t *testing.T) {
			cmd := underProxy(t, prefix+` sh -c "$0"`)
			cmd.Args, cmd.SysProcAttr = append(cmd.Args, printSignals), &syscall.SysProcAttr{Setpgid: true}
			stdin := testkit.Must(cmd.StdinPipe())
			stderr, want := background(t, cmd), "ready\n"
			defer func() { _ = stdin.Close() }()
			stderr.await(t, want)
			pid := cmd.Process.Pid
			// Once a signal has come through, the command has dealt with all that came before.
			catchUp := func() {
				testkit.OK(syscall.Kill(pid, syscall.SIGUSR2))
				want += "USR2\n"
				stderr.await(t, want)
			}
			catchUp()
			for _, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
				for _, to := range []int{-pid, pid} {
					// The command waits meanwhile, or the kernel could merge a second signal with the first.
					if to < 0 {
						testkit.OK(syscall.Kill(pid, syscall.SIGSTOP))
						testkit.OK(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED, nil))
					}
					testkit.OK(syscall.Kill(to, s))
					want += strings.TrimPrefix(unix.SignalName(s), "SIG") + "\n"
					stderr.await(t, want)
					testkit.OK(syscall.Kill(pid, syscall.SIGCONT))
					catchUp()
				}
			}
		})
	}
}

// A keyboard types into an interactive shell, whose $T is the command.
type keyboard struct {
	io.Writer
	screen *transcript
}

func newKeyboard(t *testing.T) keyboard {
	withDefaultSignals(t)
	master := testkit.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	testkit.OK(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", testkit.Must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)))
	slave := testkit.Must(os.OpenFile(name, os.O_RDWR|syscall.O_NOCTTY, 0))
	shell := exec.Command("bash", "--norc", "--noediting", "+o", "history", "-i")
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "T=" + binary, `PS1=[$?]`}
	if testkit.Qemu.InUse() { // it does not pass on what the watch for direct connections needs
		shell.Env = append(shell.Env, "FLAGS=--allow-direct")
	}
	shell.Stdin, shell.Stdout, shell.Stderr = slave, slave, slave
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testkit.OK(shell.Start())
	testkit.OK(slave.Close())
	k := keyboard{master, new(transcript)}
	go func() { _, _ = io.Copy(k.screen, master) }()
	t.Cleanup(func() {
		_ = shell.Process.Kill() // its foreground job gets SIGHUP
		_ = shell.Wait()
		_ = master.Close()
	})
	k.screen.await(t, `\[0\]`)
	return k
}

// press types keys, and waits for a pattern on the screen.
func (k keyboard) press(t *testing.T, keys, pattern string) {
	t.Helper()
	testkit.Must(io.WriteString(k, keys))
	k.screen.await(t, pattern)
}

func TestCtrlCEndsAProgramThatMadeItsOwnGroup(t *testing.T) {
	k := newKeyboard(t)
	k.press(t, `"$T" proxy $FLAGS -- timeout 30 sh -c 'echo $((6*7))!; exec sleep 30'`+"\n", "42!")
	k.press(t, "\x03", `\[130\]`)
}

func TestCtrlZStopsAProgramThatMadeItsOwnGroup(t *testing.T) {
	k := newKeyboard(t)
	k.press(t, `"$T" proxy $FLAGS -- timeout 30 sh -c 'sleep .5; echo $$!; exec sleep 30'`+"\n", "")
	stat := "/proc/" + k.screen.await(t, `(\d+)!`) + "/stat"
	isStopped := func() bool { return strings.Contains(string(testkit.Must(os.ReadFile(stat))), ") T ") }
	k.press(t, "\x1a", `\[148\]`)
	testkit.Eventually(t, "the program stops", isStopped)
	k.press(t, "fg\n", "")
	testkit.Eventually(t, "the program goes on", func() bool { return !isStopped() })
}

func TestAProgramKeepsItsTerminalInAPipelineAndAfterCtrlZ(t *testing.T) {
	k := newKeyboard(t)
	k.press(t, `"$T" proxy $FLAGS -- sed -u s/key/lock/ | cat`+"\nkey1\n", "lock1")
	k.press(t, "\x1a", `\[148\]`)
	k.press(t, "fg\nkey2\n", "lock2")
	k.press(t, "\x03", `\[130\]`)
}
