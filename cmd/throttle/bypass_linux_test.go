package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A machine is a thread with a network namespace of its own, which its sockets and processes share.
type machine chan func()

func newMachine(t *testing.T) machine {
	testkit.Qemu.Skip(t, "it does not pass on sock_diag")
	m := make(machine)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		for f := range m {
			f()
		}
	}()
	t.Cleanup(func() { close(m) })
	var err error
	if m.do(func() { err = unix.Unshare(unix.CLONE_NEWNET) }); err != nil {
		t.Skipf("no network namespace can be made: %v", err)
	}
	m.ip(t, "link set lo up")
	return m
}

func (m machine) do(f func()) {
	done := make(chan struct{})
	m <- func() {
		defer close(done)
		f()
	}
	<-done
}

func (m machine) ip(t *testing.T, commands ...string) {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	var out []byte
	var err error
	if m.do(func() { out, err = cmd.CombinedOutput() }); err != nil {
		t.Skipf("ip cannot set up the network: %v: %s", err, out)
	}
}

// twoMachines returns the machine 10.9.0.1 or fd09::1, which has a link to 10.9.0.2 or fd09::2. On port 80 of each, a
// server reads a number on a line, sends that many bytes, and then reads until the client closes.
func twoMachines(t *testing.T) machine {
	near, far := newMachine(t), newMachine(t)
	var thread int
	far.do(func() { thread = unix.Gettid() })
	near.ip(t, fmt.Sprint("link add wire type veth peer name wire netns ", thread))
	for i, m := range []machine{near, far} {
		for _, addr := range []string{"10.9.0.%d/24", "fd09::%d/64 nodad", "fe80::%d/64 nodad"} {
			m.ip(t, fmt.Sprintf("addr add dev wire "+addr, i+1))
		}
		m.ip(t, "link set wire up")
		var ln net.Listener
		m.do(func() { ln = testkit.Must(net.Listen("tcp", ":80")) })
		t.Cleanup(func() { _ = ln.Close() })
		go accept(ln, func(c *net.TCPConn) {
			var size int64
			_, _ = fmt.Fscanln(c, &size)
			_, _ = io.CopyN(c, testkit.Zeros{}, size)
			_, _ = io.Copy(io.Discard, c)
		})
	}
	return near
}

// transfers defines "down HOST BYTES" and "up HOST BYTES" for a script. Both leave their connection open.
const transfers = `down() { exec 5<>/dev/tcp/$1/80; echo $2 >&5; head -c $2 <&5 >/dev/null; }
up() { exec 5<>/dev/tcp/$1/80; echo 0 >&5; head -c $2 /dev/zero >&5; }
`

// unprivileged returns the command that runs a bash script under the proxy as nobody. The script's $0 is the command.
func unprivileged(t *testing.T, script string, flags ...string) *exec.Cmd {
	cmd := underProxy(t, "", flags...)
	exe := testkit.Must(os.Open(binary)) // that user may not enter its directory
	t.Cleanup(func() { _ = exe.Close() })
	cmd.Path, cmd.Dir, cmd.ExtraFiles = "/proc/self/fd/3", "/", []*os.File{exe}
	cmd.Args = append(cmd.Args[:len(cmd.Args)-3], "bash", "--norc", "-ec", transfers+script, cmd.Path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return cmd
}

// run returns once cmd has ended, and so have all the processes that share its standard error.
func (m machine) run(t *testing.T, cmd *exec.Cmd) (status int, said string) {
	var stderr strings.Builder
	var err error
	cmd.Stderr = &stderr
	if m.do(func() { err = cmd.Start() }); errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EPERM) {
		t.Skipf("no process can run as nobody: %v", err)
	}
	testkit.OK(err)
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode(), stderr.String()
}

func TestADirectConnectionStopsTheProgram(t *testing.T) {
	t.Parallel()
	const wait = "; sleep 20; echo survived >&2"
	for name, c := range map[string]struct{ script, peer string }{
		"a download":            {"down 10.9.0.2 1100000" + wait, "10.9.0.2:80"},
		"an upload":             {"up 10.9.0.2 1100000" + wait, "10.9.0.2:80"},
		"IPv6":                  {"down fd09::2 1100000" + wait, "[fd09::2]:80"},
		"an IPv6 socket for v4": {"down ::ffff:10.9.0.2 1100000" + wait, "10.9.0.2:80"},
		"both directions":       {"down 10.9.0.2 600000; head -c 600000 /dev/zero >&5" + wait, "10.9.0.2:80"},
		"a link-local address":  {"down fe80::2%wire 1100000" + wait, "[fe80::2]:80"},
		"a late connection":     {"sleep .2; down 10.9.0.2 1100000" + wait, "10.9.0.2:80"},
		"an orphan":             {"( (sleep .1; down 10.9.0.2 1100000" + wait + ") & )" + wait, "10.9.0.2:80"},
		"with other sessions":   {"setsid -f sh -c ':" + wait + "'; (down 10.9.0.2 1100000" + wait + ")" + wait, "10.9.0.2:80"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			status, said := twoMachines(t).run(t, unprivileged(t, c.script))
			want := `^` + stamp + `throttle: stopped .*"\w+" \(process \d+\) .* ` + regexp.QuoteMeta(c.peer) + `.*--allow-direct\n$`
			if status != 1 || !regexp.MustCompile(want).MatchString(said) {
				t.Errorf("status %d, and %q", status, said)
			}
		})
	}
}

// Each script lets the watch see its connection, and then moves the bytes and closes it sooner than a look can be
// expected.
func TestAConnectionIsCountedToItsEnd(t *testing.T) {
	t.Parallel()
	const burst = "/80; sleep 1; echo 1100000 >&5; head -c 1100000 <&5 >/dev/null; exec 5<&-"
	for name, script := range map[string]string{
		"a download":          "exec 5<>/dev/tcp/10.9.0.2" + burst + "; sleep 20",
		"IPv6":                "exec 5<>/dev/tcp/fd09::2" + burst + "; sleep 20",
		"an upload":           "up 10.9.0.2 0; sleep 1; head -c 1100000 /dev/zero >&5; exec 5<&-; sleep 20",
		"as the program ends": "exec 5<>/dev/tcp/10.9.0.2" + burst,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if status, said := twoMachines(t).run(t, unprivileged(t, script)); status != 1 || !strings.Contains(said, "1 MB directly") {
				t.Errorf("status %d, and %q", status, said)
			}
		})
	}
}

func TestSomeConnectionsDoNotStopTheProgram(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		flags  []string
	}{
		"a small one":      {script: "down 10.9.0.2 900000"},
		"loopback":         {script: "down 127.0.0.2 2000000"},
		"IPv6 loopback":    {script: "down ::1 2000000"},
		"our own address":  {script: "down 10.9.0.1 2000000"},
		"our IPv6 address": {script: "down fd09::1 2000000"},
		"one that closed":  {script: "down 10.9.0.2 900000; sleep .1; exec 5<&-"},
		"--allow-direct":   {"down 10.9.0.2 2000000", []string{"--allow-direct"}},
		"a ProxyCommand":   {script: `{ echo 2000000; sleep .5; } | "$0" proxy --stdio --to 10.9.0.2:80 -L 10MB | wc -c | grep -qx 2000000`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if status, said := twoMachines(t).run(t, unprivileged(t, c.script+"; sleep .3", c.flags...)); status != 0 || strings.Contains(said, "cannot") {
				t.Errorf("status %d, and %q", status, said)
			}
		})
	}
}

func TestAnInheritedConnectionCountsFromTheStart(t *testing.T) {
	t.Parallel()
	m := twoMachines(t)
	for script, want := range map[string]int{"head -c 900000 /dev/zero; sleep .2": 0, "head -c 1100000 /dev/zero": 1} {
		var c net.Conn
		m.do(func() { c = testkit.Must(net.Dial("tcp", "10.9.0.2:80")) })
		testkit.Must(c.Write(append([]byte("0\n"), make([]byte, 2e6)...)))
		socket, cmd := testkit.Must(c.(*net.TCPConn).File()), unprivileged(t, script)
		cmd.Stdin, cmd.Stdout = socket, socket
		if status, said := m.run(t, cmd); status != want || strings.Contains(said, "10.9.0.2:80") != (want == 1) {
			t.Errorf("%s: status %d, and %q", script, status, said)
		}
		testkit.OK(errors.Join(c.Close(), socket.Close()))
	}
}

// The kernel hides the descriptors of a process whose executable its user may not read, as it does for sudo.
func TestADescendantThatCannotBeWatchedGetsOneWarning(t *testing.T) {
	t.Parallel()
	cmd := unprivileged(t, "/proc/self/fd/4 1 & /proc/self/fd/4 1")
	path := testkit.File(t, testkit.Must(os.ReadFile(testkit.Must(exec.LookPath("sleep")))))
	testkit.OK(os.Chmod(path, 0o711))
	hidden := testkit.Must(os.Open(path))
	defer func() { _ = hidden.Close() }()
	cmd.ExtraFiles = append(cmd.ExtraFiles, hidden)
	// The fork of a parallel test may hold the file open for writing until its exec.
	testkit.Eventually(t, "it can be run", func() bool { return !errors.Is(exec.Command(path, "0").Run(), syscall.ETXTBSY) })
	if status, said := newMachine(t).run(t, cmd); status != 0 || strings.Count(said, "cannot see whether") != 1 {
		t.Errorf("status %d, and %q", status, said)
	}
}

// refuse makes a system call fail for the machine's processes, if one of its arguments has a certain value.
func (m machine) refuse(t *testing.T, call, argument, value uint32) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("the filter does not know the system calls of this architecture")
	}
	steps := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 0},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 16 + 8*argument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	var errno syscall.Errno
	m.do(func() {
		filter := &unix.SockFprog{Len: uint16(len(steps)), Filter: &steps[0]}
		_, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(filter)))
	})
	if errno != 0 {
		t.Skipf("no seccomp filter can be set: %v", errno)
	}
}

func TestADirectConnectionIsFoundWithoutACopyOfItsDescriptor(t *testing.T) {
	t.Parallel()
	m := twoMachines(t)
	m.refuse(t, unix.SYS_PIDFD_GETFD, 2, 0)
	for _, host := range []string{"10.9.0.2", "fd09::2"} {
		if status, said := m.run(t, unprivileged(t, "down "+host+" 1100000; sleep 20")); status != 1 || !strings.Contains(said, "1 MB directly") {
			t.Errorf("%s: status %d, and %q", host, status, said)
		}
	}
}

func TestADescendantThatCannotBeKilledIsNamed(t *testing.T) {
	t.Parallel()
	m := twoMachines(t)
	m.refuse(t, unix.SYS_KILL, 1, uint32(unix.SIGKILL))
	input, keepAlive := newPipe(t)
	cmd := unprivileged(t, "setsid -f cat >/dev/null 2>&1; head -c 1100000 /dev/zero >&4")
	var c net.Conn
	m.do(func() { c = testkit.Must(net.Dial("tcp", "10.9.0.2:80")) })
	testkit.Must(io.WriteString(c, "0\n"))
	socket := testkit.Must(c.(*net.TCPConn).File())
	defer func() { _, _, _ = keepAlive.Close(), c.Close(), socket.Close() }()
	cmd.Stdin, cmd.ExtraFiles = input, append(cmd.ExtraFiles, socket)
	if status, said := m.run(t, cmd); status != 1 || !strings.Contains(said, "could not be stopped") {
		t.Errorf("status %d, and %q", status, said)
	}
}

func TestAProgramDoesNotStartIfTheKernelRefusesTheWatch(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.refuse(t, unix.SYS_SOCKET, 0, unix.AF_NETLINK)
	if status, said := m.run(t, underProxy(t, "exit 7")); status != 1 || !strings.Contains(said, "--allow-direct") {
		t.Errorf("status %d, and %q", status, said)
	}
	if status, said := m.run(t, underProxy(t, "exit 7", "--allow-direct")); status != 7 {
		t.Errorf("with --allow-direct: status %d, and %q", status, said)
	}
}

func TestAnOrphanLeavesNoZombie(t *testing.T) {
	testkit.Qemu.Skip(t, "it does not pass on sock_diag")
	t.Parallel()
	cmd := underProxy(t, `(sleep .1 & echo $!); cat`)
	stdin, stdout := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
	background(t, cmd)
	defer func() { _ = stdin.Close() }()
	orphan := strings.TrimSpace(testkit.Must(bufio.NewReader(stdout).ReadString('\n')))
	testkit.Eventually(t, "the orphan is gone", func() bool {
		_, err := os.Stat("/proc/" + orphan)
		return err != nil
	})
}

func TestNodeIsToldToUseTheProxy(t *testing.T) {
	t.Parallel()
	if stdout, _ := outputs(t, underProxy(t, `echo "$NODE_USE_ENV_PROXY"`)); stdout != "1\n" {
		t.Errorf("got %q", stdout)
	}
}

func TestAllowDirectNeedsAProgram(t *testing.T) {
	fails(t, command(t, "proxy", "--allow-direct", "--listen=0", "--to=1"), "is for a program")
}
