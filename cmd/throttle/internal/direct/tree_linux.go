package direct

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A tree is a program and its descendants. This process adopts those whose parent ends, so that they stay in it.
type tree struct {
	self, program process
	outsiders     []process // the children that this process had before the program
}

func newTree() (*tree, error) {
	t := &tree{self: process(os.Getpid())}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	t.outsiders = t.self.children()
	_, err := t.adopted()
	return t, err
}

// adopted returns the orphans of the tree, which the kernel gives to our first thread.
func (t *tree) adopted() ([]process, error) {
	children, err := t.self.childrenOfThread(strconv.Itoa(int(t.self)))
	return slices.DeleteFunc(children, func(p process) bool { return p == t.program || slices.Contains(t.outsiders, p) }), err
}

// reap collects the orphans that end, which would otherwise stay as zombies. It never returns.
func (t *tree) reap() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	for ; ; <-ended {
		// The kernel's list can skip a child while another leaves it, but that one's end brings another signal.
		orphans, _ := t.adopted()
		for _, p := range orphans {
			_, _ = unix.Wait4(int(p), nil, unix.WNOHANG, nil)
		}
	}
}

// walk calls visit for each process, before it lists the children of that.
func (t *tree) walk(visit func(process)) error {
	all, err := t.adopted()
	// Once the program has been waited for, another process may have its ID.
	if unix.Waitid(unix.P_PID, int(t.program), new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil {
		all = append(all, t.program)
	}
	for i := 0; i < len(all); i++ {
		visit(all[i])
		all = append(all, all[i].children()...)
	}
	return err
}

// kill ends all the processes. It repeats that, since one may start a child just before its end. Parents go first, so
// that a script does not go on to its next command.
func (t *tree) kill() error {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		var left []process
		err := t.walk(func(p process) { left = append(left, p) })
		if len(left) == 0 {
			return err
		}
		if time.Since(start) > 2*time.Second { // another user's process, or one that waits for a disk
			return fmt.Errorf("%v could not be stopped", left[0])
		}
		for _, p := range left {
			_ = unix.Kill(int(p), unix.SIGKILL)
		}
	}
}
