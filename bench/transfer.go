package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	transferRate = 500 * throttle.MB
	transferSize = 500 * throttle.MB
)

// transferCPU measures the process that copies. The other ends are processes of their own.
func transferCPU() {
	path := bigFile()
	defer func() { testkit.OK(os.Remove(path)) }()
	subjects := append([]contender{unthrottled}, contenders...)
	figures := medians(5, subjects, func(c contender) []float64 {
		file := testkit.Must(os.Open(path))
		defer func() { testkit.OK(file.Close()) }()
		socket, wait := peer("source")
		defer wait()
		return []float64{cpuPerGB(c, file), cpuPerGB(c, socket)}
	})
	header("CPU s/GB at 500 MB/s", "File to TCP", "Against bucket", "TCP to TCP", "Against bucket")
	for i, f := range figures {
		fmt.Printf("| %s | %.3f | %.2f× | %.3f | %.2f× |\n", subjects[i].name, f[0], f[0]/figures[1][0], f[1], f[1]/figures[1][1])
	}
}

// bigFile returns the path of a new file of transferSize bytes, which the page cache holds.
func bigFile() string {
	f := testkit.Must(os.CreateTemp("", "throttle-bench"))
	testkit.Must(io.CopyN(f, testkit.Zeros{}, transferSize))
	testkit.OK(f.Sync())
	testkit.OK(f.Close())
	return f.Name()
}

func cpuPerGB(c contender, src io.Reader) float64 {
	dst, wait := peer("sink")
	defer wait()
	before := cpuTime()
	n := testkit.Must(io.Copy(c.make(transferRate, 0).wrap(dst), src))
	return (cpuTime() - before) / float64(n) * throttle.GB
}

// self returns a command that runs this program in one of its roles.
func self(args ...string) *exec.Cmd {
	cmd := exec.Command(testkit.Must(os.Executable()), args...)
	cmd.Stderr = os.Stderr
	return cmd
}

func listen() net.Listener { return testkit.Must(net.Listen("tcp", "127.0.0.1:0")) }

// peer returns a connection to a new process in a role, and a function that closes it and waits for the process.
func peer(role string, args ...string) (c net.Conn, wait func()) {
	ln := listen()
	defer func() { testkit.OK(ln.Close()) }()
	cmd := self(append([]string{role, ln.Addr().String()}, args...)...)
	testkit.OK(cmd.Start())
	c = testkit.Must(ln.Accept())
	return c, func() {
		testkit.OK(c.Close())
		testkit.OK(cmd.Wait())
	}
}

func sink(args []string) {
	c := testkit.Must(net.Dial("tcp", args[0]))
	for buf, err := make([]byte, throttle.MiB), error(nil); err == nil; {
		_, err = c.Read(buf)
	}
}

func source(args []string) {
	c, buf := testkit.Must(net.Dial("tcp", args[0])), make([]byte, throttle.MB)
	for range transferSize / len(buf) {
		testkit.Must(c.Write(buf))
	}
}
