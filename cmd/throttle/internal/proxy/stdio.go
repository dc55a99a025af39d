package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/errno"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
	"github.com/throttle/throttle/cmd/throttle/internal/stdio"
	"github.com/throttle/throttle/internal/sys"
)

// lastWords is how long the end of the input may take after a signal. ssh closes the pipes of its ProxyCommand and sends
// it SIGHUP at once, when its last message may still be waiting for the limit.
const lastWords = time.Second

var errNoReader = errors.New("the reader of the output is gone")

// runStdio relays standard input and output to one target, until both directions have ended.
func (m *Mode) runStdio() error {
	if m.flags.NArg() > 0 || slices.ContainsFunc([]string{"listen", "client", "max-conns", "drain"}, m.flags.Changed) {
		return errors.New("--stdio relays one connection to --to; leave out a program, --listen, --client, --max-conns and --drain")
	}
	to, err := address("to", m.to)
	if err != nil {
		return err
	}
	totals, err := m.startTotals(m.verbose, to)
	if err != nil {
		return err
	}
	defer limit.Leave(totals.Up, totals.Down)
	go m.limits.WarnOfPauses(totals.Up, totals.Down)
	go onEach(stateRequests(), func() { m.inform(m.limits.State()) })

	c, err := (&net.Dialer{Timeout: dialTimeout, Control: m.limits.Control}).DialContext(context.Background(), "tcp", to)
	if err != nil {
		return err
	}
	totals.WatchTarget(c)
	r := stdioRelay{target: c.(*net.TCPConn), opts: m.limits.Options()}
	r.up, r.down = totals.ForStreams()
	signal.Ignore(syscall.SIGPIPE) // it would end the process before the limiters have given back what they hold
	cause, err := r.run(programSignals())
	if errors.Is(err, errNoReader) {
		cause = syscall.SIGPIPE
	}
	if cause != nil {
		limit.Leave(totals.Up, totals.Down)
		exitBy(cause)
	}
	if err != nil {
		return fmt.Errorf("relaying to %s: %w", to, err)
	}
	_ = c.Close() // Windows resets a socket that is open at the exit, and drops what that has yet to send
	return nil
}

// A stdioRelay copies between the standard streams and a target.
type stdioRelay struct {
	target   *net.TCPConn
	up, down throttle.Limiter
	opts     []throttle.Option
	sendErr  atomic.Pointer[error]
}

// run returns when both directions have ended or one has failed, or with a signal that has cut them short.
func (r *stdioRelay) run(signals <-chan os.Signal) (cause os.Signal, err error) {
	resetOnClose(r.target)
	sent, done := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(sent)
		r.send()
	}()
	go func() {
		err := r.receive()
		if err == nil { // after a failure the input may never end
			<-sent
		}
		done <- cmp.Or(*cmp.Or(r.sendErr.Load(), new(error)), err)
	}()
	select {
	case err = <-done:
	case cause = <-signals:
		select {
		case <-sent:
		case <-time.After(lastWords):
		}
	}
	return cause, err
}

// send copies standard input to the target, and half-closes that.
func (r *stdioRelay) send() {
	// A File keeps sendfile out, whose bytes would change if the input were overwritten before the target has read them.
	_, err := throttle.NewWriter(r.target, r.up, r.opts...).ReadFrom(stdio.File{File: os.Stdin})
	if err == nil {
		flushOnClose(r.target)
		err = r.target.CloseWrite()
		sys.Drain(r.target)
	}
	if err == nil {
		return
	}
	r.sendErr.Store(&err)
	// If the target has failed, what it sent before is still delivered. Otherwise it has to see that its input was cut.
	if _, err := r.target.Write(nil); err == nil {
		_ = r.target.Close()
	}
}

// receive copies what the target sends to standard output, and closes that.
func (r *stdioRelay) receive() error {
	if _, err := throttle.NewWriter(stdio.File{File: os.Stdout}, r.down, r.opts...).ReadFrom(r.target); err != nil {
		resetOnClose(r.target)
		if errno.IsBrokenPipe(err) {
			return errNoReader
		}
		return err
	}
	shutDownOutput()
	return os.Stdout.Close()
}
