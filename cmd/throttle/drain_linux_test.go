package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A route is one way for a program to upload.
type route struct {
	// open returns a connection on which size bytes can be sent to target.
	open func(t *testing.T, p program, target string, size int) *net.TCPConn
	// body returns those bytes at the target.
	body func(c *net.TCPConn) io.Reader
}

var routes = map[string]route{
	"tunnel": {
		func(t *testing.T, p program, target string, _ int) *net.TCPConn {
			c := p.request(t, "CONNECT "+target+" HTTP/1.0", "")
			testkit.Must(io.ReadFull(c, make([]byte, len("HTTP/1.1 200 OK\r\n\r\n"))))
			return c
		},
		func(c *net.TCPConn) io.Reader { return c },
	},
	"plain": {
		func(t *testing.T, p program, target string, size int) *net.TCPConn {
			return p.request(t, fmt.Sprintf("PUT http://%s/ HTTP/1.1\r\nHost: %[1]s\r\nContent-Length: %d", target, size), "")
		},
		func(c *net.TCPConn) io.Reader { return testkit.Must(http.ReadRequest(bufio.NewReader(c))).Body },
	},
}

func onEachRoute(t *testing.T, test func(*testing.T, route)) {
	t.Parallel()
	for name, r := range routes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

// sink returns a target that reads one upload, and what it got. It never answers.
func (r route) sink(t *testing.T) (addr string, got *transcript, end <-chan error) {
	got, ended := new(transcript), make(chan error, 1)
	return serve(t, func(c *net.TCPConn) {
		_, err := io.Copy(got, r.body(c))
		ended <- err
		_, _ = io.Copy(io.Discard, c)
	}), got, ended
}

// send writes an upload that fits into the socket's buffer, and returns once the target has got its start.
func (r route) send(t *testing.T, p program, data []byte) (c *net.TCPConn, got *transcript, end <-chan error) {
	target, got, end := r.sink(t)
	c = r.open(t, p, target, len(data))
	testkit.OK(c.SetWriteBuffer(len(data)))
	testkit.Must(c.Write(data))
	testkit.Eventually(t, "the upload has begun", func() bool { return got.String() != "" })
	return c, got, end
}

// failsWith ends the program, and checks that the command fails and names the cause.
func (p program) failsWith(t *testing.T, cause string) {
	t.Helper()
	_ = p.stdin.Close()
	_ = p.cmd.Wait()
	if status := p.cmd.ProcessState.ExitCode(); status != 1 || !strings.Contains(p.stderr.String(), cause) {
		t.Errorf("status %d, and %q; want 1, and %q", status, p.stderr, cause)
	}
}

// takenInASecond returns how much of 3 MiB the kernel takes in a second.
func takenInASecond(c *net.TCPConn) int {
	testkit.OK(c.SetWriteDeadline(time.Now().Add(time.Second)))
	n, _ := c.Write(make([]byte, 3<<20))
	return n
}

func TestAProgramFeelsTheLimitOfAnUpload(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	onEachRoute(t, func(t *testing.T, r route) {
		target, _, _ := r.sink(t)
		c := r.open(t, startProgram(t, "-L100kB", "--drain=0"), target, 3<<20)
		testkit.Within(t, "bytes taken", takenInASecond(c), 1, 700_000)
	})
}

func TestAClientOnLoopbackFeelsTheLimitOfAnUpload(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	t.Parallel()
	addr, _ := startProxy(t, serve(t, echoAtEnd), "-L100kB")
	testkit.Within(t, "bytes taken", takenInASecond(connect(t, addr)), 1, 700_000)
}

// throughEachProxy runs test with a connection to target through a port, and with one through a program's tunnel.
func throughEachProxy(t *testing.T, limit string, test func(t *testing.T, open func(target string) (*net.TCPConn, *transcript))) {
	testkit.NeedsTCPInfo(t)
	t.Parallel()
	t.Run("port", func(t *testing.T) {
		t.Parallel()
		test(t, func(target string) (*net.TCPConn, *transcript) {
			addr, stderr := startProxy(t, target, limit)
			return connect(t, addr), stderr
		})
	})
	t.Run("tunnel", func(t *testing.T) {
		t.Parallel()
		test(t, func(target string) (*net.TCPConn, *transcript) {
			p := startProgram(t, limit)
			return routes["tunnel"].open(t, p, target, 0), p.stderr
		})
	})
}

func TestBothSidesMayWriteBeforeTheyRead(t *testing.T) {
	// The second of the upload's limit that a client may always run ahead is less than it writes here.
	throughEachProxy(t, "--up=500kB", func(t *testing.T, open func(string) (*net.TCPConn, *transcript)) {
		const up, down = 3 << 20, 12 << 20
		c, _ := open(serve(t, func(c *net.TCPConn) {
			_, _ = c.Write(make([]byte, down))
			_, _ = io.Copy(io.Discard, c)
		}))
		if n, err := c.Write(make([]byte, up)); err != nil {
			t.Fatalf("%v, after %d bytes", err, n)
		}
		testkit.Must(io.ReadFull(c, make([]byte, down)))
		testkit.OK(errors.Join(c.SetLinger(0), c.Close()))
	})
}

// With a smaller window, the end of an upload would wait for an acknowledgement, which may come after the client's close.
func TestALocalClientIsOfferedItsWholeWindowBeforeItSends(t *testing.T) {
	var major, minor int
	_, _ = fmt.Sscanf(string(testkit.Must(os.ReadFile("/proc/sys/kernel/osrelease"))), "%d.%d", &major, &minor)
	if major*100+minor < 612 {
		t.Skip("an older kernel may keep the first window within 64 KiB")
	}
	throughEachProxy(t, "-L1MB", func(t *testing.T, open func(string) (*net.TCPConn, *transcript)) {
		c, _ := open(serve(t, func(c *net.TCPConn) {
			testkit.Must(io.WriteString(c, "hello"))
			_, _ = io.Copy(io.Discard, c)
		}))
		testkit.Must(c.Read(make([]byte, 1)))
		testkit.OK(testkit.Must(c.SyscallConn()).Control(func(fd uintptr) {
			testkit.Within(t, "window", int(testkit.Must(unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)).Snd_wnd), 100_000, 300_000)
		}))
	})
}

func TestAClientThatClosesWithAGreetingUnreadLosesNothingInSilence(t *testing.T) {
	throughEachProxy(t, "-L1MB", func(t *testing.T, open func(string) (*net.TCPConn, *transcript)) {
		got := make(chan int64)
		target := serve(t, func(c *net.TCPConn) {
			testkit.Must(io.WriteString(c, "hello"))
			n, _ := io.Copy(io.Discard, c)
			got <- n
		})
		upload := func(size int) (arrived int64, said *transcript) {
			c, said := open(target)
			testkit.Must(c.Read(make([]byte, 1)))
			testkit.OK(c.SetWriteBuffer(size))
			testkit.Must(c.Write(make([]byte, size)))
			testkit.OK(c.Close())
			return <-got, said
		}
		if arrived, said := upload(100_000); arrived != 100_000 || strings.Contains(said.String(), "cut") {
			t.Errorf("%d bytes arrived, and it said %q", arrived, said)
		}
		_, said := upload(2_500_000)
		said.await(t, "reset before all was sent")
	})
}

func TestAnUploadThatIsDroppedInAPauseIsLogged(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	t.Parallel()
	addr, said := startProxy(t, serve(t, func(c *net.TCPConn) {
		testkit.Must(io.WriteString(c, "hello"))
		echoAtEnd(c)
	}), "--up=pause")
	c := connect(t, addr)
	testkit.Must(c.Write([]byte("upload")))
	testkit.Must(c.Read(make([]byte, 1)))
	testkit.OK(c.Close())
	said.await(t, "reset before all was sent")
}

func TestAnUploadThatOutlastsTheDrainIsDeliveredWhole(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		limit, data := testkit.File(t, []byte("1kB")), testkit.Data(30_000)
		p := startProgram(t, "--rate-file", limit)
		c, got, end := r.send(t, p, data)
		testkit.OK(errors.Join(c.Close(), p.stdin.Close()))
		time.Sleep(5500 * time.Millisecond)
		testkit.OK(os.WriteFile(limit, []byte("1MB"), 0o600))
		if err := errors.Join(p.cmd.Wait(), <-end); err != nil || got.String() != string(data) || p.stderr.String() != "" {
			t.Errorf("%v, with %d bytes, and %q", err, len(got.String()), p.stderr)
		}
	})
}

func TestAnUploadThatTheDrainCutsFailsTheCommand(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		p := startProgram(t, "-L1kB", "--drain=100ms")
		c, _, end := r.send(t, p, testkit.Data(50_000))
		testkit.OK(c.Close())
		if p.failsWith(t, "a transfer was cut"); <-end == nil {
			t.Error("the target saw a clean end")
		}
	})
}

func TestASignalEndsTheWaitForAnUpload(t *testing.T) {
	t.Parallel()
	p := startProgram(t, "-L1kB")
	c, _, _ := routes["tunnel"].send(t, p, testkit.Data(100_000))
	testkit.OK(errors.Join(c.Close(), p.stdin.Close()))
	awaitClosed(t, p.proxy.Host)
	testkit.OK(p.cmd.Process.Signal(syscall.SIGTERM))
	p.failsWith(t, "a transfer was cut")
}

func awaitClosed(t *testing.T, addr string) {
	testkit.Eventually(t, "it stops accepting", func() bool {
		late, err := net.Dial("tcp", addr)
		return err != nil || late.Close() != nil
	})
}

func TestAnUploadThatItsOwnResetCutsFailsTheCommand(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	onEachRoute(t, func(t *testing.T, r route) {
		limit := testkit.File(t, []byte("1kB"))
		p := startProgram(t, "--rate-file", limit)
		c, _, end := r.send(t, p, testkit.Data(100_000))
		testkit.OK(errors.Join(c.SetLinger(0), c.Close(), os.WriteFile(limit, []byte("1MB"), 0o600)))
		if <-end == nil {
			t.Error("the target saw a clean end")
		}
		p.failsWith(t, "connection was reset before all was sent")
	})
}

func TestAResetAfterAWholeExchangeIsNoFailure(t *testing.T) {
	t.Parallel()
	p, data := startProgram(t, "-L1MB"), testkit.Data(20_000)
	c, got, _ := routes["tunnel"].send(t, p, data)
	testkit.Eventually(t, "all has arrived", func() bool { return got.String() == string(data) })
	testkit.Must(c.Write([]byte("goodbye")))
	testkit.OK(errors.Join(c.SetLinger(0), c.Close()))
	if said := p.end(t); said != "" {
		t.Errorf("it said %q", said)
	}
}

func TestATargetThatFailsAfterTheProgramsEndFailsTheCommand(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		p, fail := startProgram(t, "-L5kB"), make(chan struct{})
		c := r.open(t, p, serve(t, func(*net.TCPConn) { <-fail }), 100_000)
		testkit.OK(c.SetWriteBuffer(100_000))
		testkit.Must(c.Write(testkit.Data(100_000)))
		testkit.OK(errors.Join(c.Close(), p.stdin.Close()))
		awaitClosed(t, p.proxy.Host)
		close(fail)
		p.failsWith(t, "was cut after the program had ended")
	})
}

func TestAnEarlySuccessDoesNotHideACutUpload(t *testing.T) {
	t.Parallel()
	for status, cut := range map[string]bool{"200 OK": true, "413 Too Large": false} {
		p, seen := startProgram(t, "-L1kB"), make(chan struct{})
		c := routes["plain"].open(t, p, serve(t, func(c *net.TCPConn) {
			testkit.Must(routes["plain"].body(c).Read(make([]byte, 1)))
			testkit.Must(io.WriteString(c, "HTTP/1.1 "+status+"\r\nContent-Length: 0\r\n\r\n"))
			<-seen // and then it closes without the rest
		}), 20_000)
		testkit.Must(c.Write(testkit.Data(20_000)))
		testkit.Must(http.ReadResponse(bufio.NewReader(c), nil))
		close(seen)
		testkit.OK(c.Close())
		if cut {
			p.failsWith(t, "answered before it had all")
		} else if said := p.end(t); said != "" {
			t.Errorf("%s: it said %q", status, said)
		}
	}
}

func TestAnUploadThatWaitsToBeAcceptedIsDelivered(t *testing.T) {
	t.Parallel()
	p, r := startProgram(t, "-L20kB", "--max-conns=1"), routes["tunnel"]
	first, _, _ := r.send(t, p, testkit.Data(10_000))
	target, got, _ := r.sink(t)
	c := p.request(t, "CONNECT "+target+" HTTP/1.0", "queued")
	testkit.OK(errors.Join(c.CloseWrite(), first.Close()))
	if said := p.end(t); said != "" {
		t.Fatalf("it said %q", said)
	}
	testkit.Eventually(t, "it arrives", func() bool { return got.String() == "queued" })
}

func TestTheStatusAfterSIGTERMTellsWhetherATransferWasCut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		limit  string
		target func(*net.TCPConn)
		status int
		says   string
	}{
		"an idle connection": {"1MB", func(*net.TCPConn) {}, 0, "no transfer under way"},
		"a slow download":    {"10kB", flood, 1, "a transfer was cut"},
		"a stalled receiver": {"off", flood, 1, "a transfer was cut"},
		"an unlimited trickle": {"off", func(c *net.TCPConn) {
			for err := error(nil); err == nil; time.Sleep(50 * time.Millisecond) {
				_, err = c.Write([]byte("x"))
			}
		}, 1, "a transfer was cut"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			begun := make(chan struct{})
			cmd, addr, stderr := startService(t, serve(t, func(conn *net.TCPConn) {
				close(begun)
				c.target(conn)
				_, _ = io.Copy(io.Discard, conn)
			}), "-L", c.limit, "--drain=2500ms")
			conn := connect(t, addr)
			<-begun
			testkit.OK(cmd.Process.Signal(syscall.SIGTERM))
			testkit.Within(t, "time", testkit.Timed(func() { _ = cmd.Wait() }), 2*time.Second, time.Minute)
			_, err := io.Copy(io.Discard, conn)
			if cmd.ProcessState.ExitCode() != c.status || !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("%v, and the client got %v", cmd.ProcessState, err)
			}
			stderr.await(t, `stopping within 2.5s: 1 connection open.*\n.*`+c.says)
		})
	}
	fails(t, command(t, "proxy", "--drain=-1s"), "--drain is -1s")
}

func TestAProxyReloadsAtSIGHUPAndPrintsItsStateAtSIGUSR1(t *testing.T) {
	t.Parallel()
	cmd, addr, stderr := startService(t, serve(t, echoAtEnd), "--rate-file", testkit.File(t, []byte("1MB")))
	testkit.OK(cmd.Process.Signal(syscall.SIGHUP))
	stderr.await(t, `reloaded .*1MB/s`)
	roundTrip(t, addr, bytes.Repeat([]byte("x"), 100))
	testkit.OK(cmd.Process.Signal(syscall.SIGUSR1))
	stderr.await(t, `connections? open, 1 in all; 100B up, 100B down; up: 1MB/s.*; down: 1MB/s`)
}

func TestSIGUSR1LeavesAProgramRunning(t *testing.T) {
	t.Parallel()
	p := startProgram(t, "-L1MB")
	testkit.OK(p.cmd.Process.Signal(syscall.SIGUSR1))
	p.stderr.await(t, `0 connections open, 0 in all; .*up: 1MB/s`)
	p.end(t)
}

func TestADeadTargetGetsOneLineForEachChange(t *testing.T) {
	t.Parallel()
	// A socket that is bound but does not listen refuses connections, and keeps its port from other tests.
	fd := testkit.Must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	socket := os.NewFile(uintptr(fd), "target")
	defer func() { testkit.OK(socket.Close()) }()
	testkit.OK(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	cmd, addr, stderr := startService(t, fmt.Sprint(testkit.Must(syscall.Getsockname(fd)).(*syscall.SockaddrInet4).Port))
	for range 20 {
		if c, err := net.Dial("tcp", addr); err == nil {
			_, _ = io.ReadAll(c)
			testkit.OK(c.Close())
		}
	}
	testkit.OK(cmd.Process.Signal(syscall.SIGUSR1))
	stderr.await(t, "has failed for")

	testkit.OK(syscall.Listen(fd, 8))
	ln := testkit.Must(net.FileListener(socket))
	defer func() { testkit.OK(ln.Close()) }()
	go accept(ln, echoAtEnd)
	for range 3 {
		roundTrip(t, addr, []byte("x"))
	}
	stderr.await(t, "works again, after 20 failures")
	if said := stderr.String(); strings.Count(said, "refused") != 1 || strings.Count(said, "works again") != 1 {
		t.Errorf("it said %q", said)
	}
}

func TestAVerboseProxyOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	cmd := command(t, "proxy", "--listen=0", "--to", serve(t, echoAtEnd), "--verbose")
	log := testkit.Must(cmd.StderrPipe())
	testkit.OK(cmd.Start())
	var addr string
	for lines := bufio.NewScanner(log); addr == "" && lines.Scan(); {
		_, rest, _ := strings.Cut(lines.Text(), "listening on ")
		addr, _, _ = strings.Cut(rest, " ")
	}
	testkit.OK(log.Close())
	roundTrip(t, addr, []byte("x"))
	testkit.OK(cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}
