//go:build linux

package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A namespace is a network namespace without a name. The kernel removes it once its file and its sockets are closed.
type namespace struct{ file *os.File }

func newNamespace() (ns namespace, err error) {
	onDisposableThread(func() {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			ns.file, err = os.Open("/proc/thread-self/ns/net")
		}
	})
	return ns, err
}

// onDisposableThread never unlocks the thread, so the runtime ends it and no other goroutine inherits its namespace.
func onDisposableThread(f func()) {
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		f()
		close(done)
	}()
	<-done
}

// do runs f in the namespace. Sockets and processes that f makes belong to it, but goroutines that f starts do not.
func (ns namespace) do(f func()) {
	onDisposableThread(func() {
		testkit.OK(unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET))
		f()
	})
}

// batch gives commands to ip or tc.
func (ns namespace) batch(program string, commands ...string) {
	ns.do(func() {
		script := strings.Join(commands, "\n") + "\n"
		words := append(strings.Fields(program), "-batch", "-")
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Stdin = strings.NewReader(script)
		if out, err := cmd.CombinedOutput(); err != nil {
			log.Fatalf("%s: %v\n%sIts commands were:\n%s", program, err, out, script)
		}
	})
}

// sysctl sets a value under /proc/sys/net, of which each namespace has its own copy.
func (ns namespace) sysctl(name, value string) {
	ns.do(func() { testkit.OK(os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)) })
}

// path is how another process can refer to the namespace.
func (ns namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

func (ns namespace) close() { testkit.OK(ns.file.Close()) }
