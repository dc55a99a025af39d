package direct

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// allowance is how many bytes a direct connection may move. Name lookups and other small exchanges stay below it.
const allowance = 1_000_000

// The kernel reports the end of a socket from a work queue, a little after the program has let go of it. A running watch
// waits for that report for keepClosed, and the command's exit waits for lastReport.
const (
	keepClosed = time.Second
	lastReport = 50 * time.Millisecond
)

// A Watch follows one program. The methods of a nil Watch do nothing.
type Watch struct {
	tree  *tree
	diag  *diag
	ends  *ends
	timer *timer
	warn  func(error)

	mu          sync.Mutex
	holders     map[process]holder
	identified  map[uint32]bool        // the inodes whose addresses need no search
	connections map[uint32]*connection // by inode; one stays while the kernel has it, as it may send after a close
	warned      bool
	stopped     error
}

// A holder is the sockets of a process, as they were when it had run for a certain time.
type holder struct {
	name    string
	timeRun time.Duration
	sockets map[uint32]string
}

func (h holder) isCurrent(timeRun time.Duration) bool { return timeRun != 0 && timeRun == h.timeRun }

// A connection is one whose peer is not on loopback.
type connection struct {
	id     socketID
	owner  string
	before uint64    // the bytes that it had moved when the program inherited it
	closed time.Time // when it was last held by the program after it had closed; zero while it is open
}

// NewWatch prepares for a program that is about to start, and fails if the system would not let it be watched. From
// then on, this process must start no other. The Watch calls warn for the first descendant that it may not look at.
func NewWatch(warn func(error)) (*Watch, error) {
	w := &Watch{warn: warn, connections: map[uint32]*connection{}}
	if err := w.prepare(); err != nil {
		return nil, cannotWatch(err)
	}
	return w, nil
}

func cannotWatch(cause error) error {
	return fmt.Errorf("cannot watch for connections that bypass the limit: %w; --allow-direct runs the program without that", cause)
}

// prepare notes how much the connections that the program may inherit have moved already.
func (w *Watch) prepare() (err error) {
	if w.tree, err = newTree(); err != nil {
		return err
	}
	if w.diag, err = openDiag(); err != nil {
		return err
	}
	if w.timer, err = newTimer(); err != nil {
		return err
	}
	if w.ends, err = openEnds(); err != nil {
		return err
	}
	if err := w.diag.list(unix.AF_INET, func(uint32, socketID) {}); err != nil { // a kernel may lack the module for TCP
		return err
	}
	sockets, err := w.tree.self.sockets()
	if err != nil {
		return err
	}
	maps.DeleteFunc(sockets, func(_ uint32, fd string) bool { return !isInherited(fd) })
	w.holders = map[process]holder{w.tree.self: {sockets: sockets}}
	if err := w.identify(); err != nil {
		return err
	}
	for _, c := range w.connections {
		if c.before, err = w.diag.moved(c.id); err != nil && !errors.Is(err, errClosed) {
			return err
		}
	}
	return w.ends.listen(len(w.connections) > 0)
}

// isInherited reports whether a descriptor of this process stays open in a program that it starts.
func isInherited(fd string) bool {
	number, _ := strconv.Atoi(fd)
	flags, err := unix.FcntlInt(uintptr(number), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// Start begins to watch the child with the given ID, for which the caller waits. At a connection over the allowance, or
// if a look fails, the child and all its descendants are killed.
func (w *Watch) Start(pid int) {
	if w == nil {
		return
	}
	w.tree.program = process(pid)
	for _, c := range w.connections {
		c.owner = w.tree.program.String()
	}
	go w.tree.reap()
	go w.run()
}

// End takes a last look, and returns why the program was stopped, if it was. The caller is expected to exit next.
func (w *Watch) End() error {
	if w == nil || w.tree.program == 0 {
		return nil
	}
	if err := w.check(); err != nil || !w.hasConnections() {
		return err
	}
	time.Sleep(lastReport)
	return w.check()
}

func (w *Watch) hasConnections() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.connections) > 0
}

// run keeps to one thread during a look, which lets it measure the cost.
func (w *Watch) run() {
	var p pace
	for {
		runtime.LockOSThread()
		before := readClock(unix.CLOCK_THREAD_CPUTIME_ID)
		err := w.check()
		cost := readClock(unix.CLOCK_THREAD_CPUTIME_ID) - before
		runtime.UnlockOSThread()
		if err != nil {
			return
		}
		w.timer.sleep(p.pauseAfter(cost))
	}
}

// check takes a look, stops the program if need be, and returns why it has been stopped.
func (w *Watch) check() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped == nil {
		if err := w.look(); err != nil {
			w.stopped = errors.Join(err, w.tree.kill())
		}
	}
	return w.stopped
}

// look returns an error if the program has to be stopped.
func (w *Watch) look() error {
	if err := errors.Join(w.findHolders(), w.identify(), w.ends.listen(len(w.connections) > 0)); err != nil {
		return cannotWatch(err)
	}
	ended := w.ends.collect()
	for inode, c := range w.connections {
		var err error
		moved, hasEnded := ended[c.id.cookie()]
		if !hasEnded {
			moved, err = w.diag.moved(c.id)
		}
		switch {
		case errors.Is(err, errClosed):
			if c.closed.IsZero() || w.identified[inode] {
				c.closed = time.Now()
			} else if time.Since(c.closed) > keepClosed {
				delete(w.connections, inode)
			}
		case err != nil:
			return cannotWatch(err)
		case moved <= c.before+allowance:
		case isOwnAddress(c.id.peer().Addr()):
			delete(w.connections, inode)
		default:
			return fmt.Errorf("stopped the program, because %s moved more than 1 MB directly with %v, outside the limit; "+
				"make it use http_proxy and https_proxy, point it at a port of throttle proxy --listen (for ssh, use --stdio), "+
				"or give --allow-direct", c.owner, c.id.peer())
		}
	}
	return nil
}

// findHolders brings holders up to date. No socket or process can have been added unless one of them has run.
func (w *Watch) findHolders() error {
	_, idle := w.holders[w.tree.program]
	for p, h := range w.holders {
		idle = idle && h.isCurrent(p.timeRun())
	}
	if idle {
		return nil
	}
	before := w.holders
	w.holders = make(map[process]holder, len(before))
	return w.tree.walk(func(p process) {
		h := before[p]
		if now := p.timeRun(); !h.isCurrent(now) {
			h = w.examine(p)
			h.timeRun = now
		}
		w.holders[p] = h
	})
}

// examine leaves out the sockets of another throttle proxy, which has its own limit and is our remedy for a direct
// connection. It also leaves out those of a process that has just ended, since that may have been one.
func (w *Watch) examine(p process) holder {
	sockets, err := p.sockets()
	if err != nil && !w.warned {
		w.warned = true
		w.warn(fmt.Errorf("cannot see whether %v bypasses the limit: %w; --allow-direct turns this check off", p, err))
	}
	if len(sockets) == 0 {
		return holder{}
	}
	name := p.String()
	if p.isProxy() || p.hasEnded() {
		return holder{}
	}
	return holder{name: name, sockets: sockets}
}

// identify finds the addresses of the holders' new TCP sockets, and adds to connections. A socket that has yet to
// connect is still new at the next look.
func (w *Watch) identify() error {
	identified := make(map[uint32]bool, len(w.identified))
	wanted, families := map[uint32]string{}, map[byte]bool{}
	found := func(inode uint32, id socketID) {
		if owner, ok := wanted[inode]; ok {
			identified[inode] = true
			if peer := id.peer().Addr(); !peer.IsLoopback() && !peer.IsUnspecified() {
				w.connections[inode] = &connection{id: id, owner: owner}
			}
		}
	}
	for p, h := range w.holders {
		for inode, fd := range h.sockets {
			if w.identified[inode] || w.connections[inode] != nil {
				identified[inode] = true
				continue
			}
			possible := p.tcpFamilies(fd, inode)
			if len(possible) == 0 {
				identified[inode] = true
				continue
			}
			wanted[inode] = h.name
			id, err := p.addresses(fd)
			if err == nil {
				err = w.diag.find(id, found)
			}
			if err != nil && !errors.Is(err, errClosed) {
				for _, family := range possible {
					families[family] = true
				}
			}
		}
	}
	w.identified = identified
	for family := range families {
		if err := w.diag.list(family, found); err != nil {
			return err
		}
	}
	return nil
}

// isOwnAddress reports whether an interface of this machine has the address.
func isOwnAddress(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}
