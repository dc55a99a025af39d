//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

func buildCommand(binary string) {
	testkit.OK(exec.Command("go", "-C", "..", "build", "-o", binary, "./cmd/throttle").Run())
}

// fillBuildCache is called before a trial's clock starts, since compiling the command can take ten seconds.
var fillBuildCache = sync.OnceFunc(func() { buildCommand(os.DevNull) })

// throughProxy is the usual trial with the built command in place of the package.
func throughProxy(l *sharedLink) []figure {
	dir := testkit.Must(os.MkdirTemp("", "wire"))
	defer func() { testkit.OK(os.RemoveAll(dir)) }()
	binary := filepath.Join(dir, "throttle")
	buildCommand(binary)

	nearHost, farHost := l.sides()
	nearHost.batch("ip", "link set lo up")
	ln := farHost.listen(netip.AddrPortFrom(farHost.addr, 0))
	proxy := exec.Command(binary, "proxy", "--nice", "--listen", "0", "--to", ln.Addr().String())
	log := testkit.Must(proxy.StderrPipe())
	nearHost.do(func() { testkit.OK(proxy.Start()) })
	defer func() { _, _ = proxy.Process.Kill(), proxy.Wait() }()
	var addr string
	for lines := bufio.NewScanner(log); addr == "" && lines.Scan(); {
		_, _ = fmt.Sscanf(lines.Text(), "%s listening on %s", new(string), &addr) // after the time
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	var sender, receiver net.Conn
	nearHost.do(func() { sender = testkit.Must(net.Dial("tcp", addr)) })
	receiver = testkit.Must(ln.Accept())
	testkit.OK(ln.Close())
	if l.direction == download {
		sender, receiver = receiver, sender
	}
	f := l.newFlow()
	l.run(f, sender, receiver, throttle.Unlimited)
	return l.meetRival("cubic", f)
}
