// Package proxy is throttle proxy. It relays the TCP connections of a port, or the HTTP traffic of a program that it
// runs, under one limit for each direction.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/units"
)

const proxyHelp = `Usage: throttle proxy --listen ADDR --to ADDR [OPTION]...
       throttle proxy [OPTION]... -- PROGRAM [ARG]...
       throttle proxy --stdio --to ADDR [OPTION]...

Passes TCP connections on at a limited rate. The limit is a total for each
direction: up is what the program or the clients send, and down is what they
receive. An address is HOST:PORT, or a port on 127.0.0.1.

With a program, it limits all that the program sends through http_proxy and
https_proxy, to any host, and ends with the program's exit status. On Linux, it
stops the program and fails if that or a descendant moves more than 1 MB on a
direct TCP connection to another machine. It does not see UDP, a connection that
lasts under about 25 ms, or any direct connection on other systems.

With --stdio, it relays its own input and output, as a ProxyCommand of ssh.

SIGUSR1 prints the state. Without a program, SIGHUP reads the rate file again.
The status is not 0 if stopping cuts a transfer, or if a limit refuses one of
the program's transfers.

` + limit.RateHelp + `
%s
Examples:
  throttle proxy --listen 8080 --to 80 --down 1.5Mbit --up 750kbit
  throttle proxy --listen 0.0.0.0:9000 --to store:9000 -L 100MB --client 10MB
  throttle proxy -L 1M -- git clone https://example.com/big.git
  throttle proxy --nice -- restic backup ~
  ssh -o ProxyCommand='throttle proxy --stdio --to %%h:%%p -L 1M' backup
`

// Mode is throttle proxy.
type Mode struct {
	flags              *pflag.FlagSet
	limits             limit.Flags
	listen, to, client string
	maxConns           int
	drain              time.Duration
	stdio, verbose     bool
	allowDirect        bool
}

// Define adds the mode's flags, and returns its help, in which %s stands for them.
func (m *Mode) Define(flags *pflag.FlagSet) string {
	m.flags = flags
	flags.StringVar(&m.listen, "listen", "", "the `address` to accept connections on")
	flags.StringVar(&m.to, "to", "", "the `address` to pass them on to")
	flags.BoolVar(&m.stdio, "stdio", false, "pass standard input and output on, in place of --listen")
	m.limits.Define(flags)
	flags.StringVarP(&m.limits.Name, "name", "N", "", "the `name` of this process in throttle set --share")
	m.limits.DefineTotals()
	flags.StringVar(&m.client, "client", "off", "the highest `rate` of one client address, in each direction")
	flags.IntVar(&m.maxConns, "max-conns", defaultMaxConns(), "the `number` of connections at a time; more clients wait")
	flags.DurationVar(&m.drain, "drain", defaultDrain, "how long connections may go on after SIGTERM or the program's end")
	flags.BoolVar(&m.allowDirect, "allow-direct", false, "do not stop a program that bypasses the proxy")
	flags.BoolVar(&m.verbose, "verbose", false, "log each connection when it closes")
	return proxyHelp
}

// Run serves a port until SIGTERM or, if args name a program, ends this process when and as that ends.
func (m *Mode) Run(args []string) error {
	dash := m.flags.ArgsLenAtDash()
	switch {
	case m.maxConns < 1:
		return fmt.Errorf("--max-conns is %d; give at least 1, or leave it out for what the descriptor limit allows", m.maxConns)
	case m.drain < 0:
		return fmt.Errorf("--drain is %v; give a time such as 30s or 10m, or 0 to stop at once", m.drain)
	case m.allowDirect && len(args) == 0:
		return errors.New("--allow-direct is for a program; name one after --, or leave it out")
	case m.stdio:
		return m.runStdio()
	case len(args) > 0 && dash == 0:
		return m.runProgram(args)
	case len(args) > 0:
		return fmt.Errorf("the proxy takes no argument, but got %q; quote a limit that has spaces, or put -- before a program", args[0])
	case dash == 0 && !m.flags.Changed("listen"):
		return errors.New("name a program after --")
	case !m.flags.Changed("listen"):
		return errors.New("the proxy needs --listen and --to, or --stdio and --to, or a program after --")
	}
	return m.runPort()
}

// runPort passes the connections of one port on to one target, until SIGTERM.
func (m *Mode) runPort() error {
	listen, err := address("listen", m.listen)
	if err != nil {
		return err
	}
	to, err := address("to", m.to)
	if err != nil {
		return err
	}
	ln, err := m.listenOnlyOn(listen)
	if err != nil {
		return err
	}
	if leadsBack(to, ln.Addr().(*net.TCPAddr)) {
		return errors.New("--to is the proxy's own address, so it would connect to itself without end")
	}
	reloads, queries := reloadRequests(), stateRequests() // before the start, which may wait for Redis
	s, err := m.startService(ln, true)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	context.AfterFunc(ctx, func() { _ = ln.Close() })
	target := &outage{of: "connecting to " + to, say: console.Say}
	go onEach(reloads, m.limits.Reload)
	go onEach(queries, func() { console.Say(s.state() + target.describe()) })
	m.inform(fmt.Sprintf("listening on %s for %s", ln.Addr(), to))
	for {
		s.awaitResume(ctx) // clients wait in the backlog meanwhile, where they hold no descriptor
		client, err := s.accept(ctx, ln)
		if err != nil {
			break
		}
		go s.passOn(client, to, target)
	}
	stop() // a second SIGTERM ends the process at once
	m.inform(fmt.Sprintf("stopping within %v: %s", m.drain, s.state()))
	d := drain{timeout: m.drain, finished: func() bool { return len(s.slots) == 0 }}
	if err := s.stop(context.Background(), d, (*relay).reset, "SIGTERM"); err != nil {
		return err
	}
	m.inform("stopped")
	return nil
}

// inform prints a line that is no warning.
func (m *Mode) inform(line string) {
	if !m.limits.Quiet {
		console.Say(line)
	}
}

// onEach calls do for each signal. It never returns.
func onEach(signals <-chan os.Signal, do func()) {
	for range signals {
		do()
	}
}

// passOn dials the target for a client, and relays between them.
func (s *service) passOn(c *client, to string, dials *outage) {
	defer s.release(c)
	start := time.Now()
	target, err := s.dial(to)
	dials.record(start, err)
	if err != nil {
		_ = c.conn.Close()
		s.logClosed(c.conn, to, 0, 0, start, slog.Bool("reset", true))
		return
	}
	up, down := s.limitsOf(c.conn)
	r := &relay{client: newEnd(c.conn, c.conn, down, s.limits.Options()), target: newEnd(target, target, up, s.limits.Options())}
	if c.shaper != nil { // any other client is spliced
		r.upload = &upload{service: s, client: c, from: c.conn, to: to}
	}
	s.relay(c, r, to)
}

// startService starts the limiters for the clients of ln, and prints the limits if announce is set.
func (m *Mode) startService(ln net.Listener, announce bool) (*service, error) {
	clientRate, err := units.ParseRate(m.client)
	if err != nil {
		return nil, fmt.Errorf("--client: %w", err)
	}
	if allowed := defaultMaxConns(); m.maxConns > allowed {
		// Otherwise clients could take every descriptor, and each would wait for ever for one to reach its target.
		console.Warn(fmt.Errorf("--max-conns is %d, but the descriptor limit allows only %d connections at a time; "+
			"raise it with ulimit -n", m.maxConns, allowed))
		m.maxConns = allowed
	}
	totals, err := m.startTotals(announce, cmp.Or(m.to, filepath.Base(m.flags.Arg(0))))
	if err != nil {
		return nil, err
	}
	m.limits.Show("each client", throttle.Rate(clientRate))
	return m.newService(totals, throttle.Rate(clientRate), ln), nil
}

// startTotals starts the limiters of both directions, under the given name unless -N has one.
func (m *Mode) startTotals(announce bool, name string) (limit.Totals, error) {
	if announce && !m.limits.Quiet {
		m.limits.Announce("", false)
	}
	m.limits.Name = cmp.Or(m.limits.Name, name)
	return m.limits.StartTotals()
}

func perClient(total throttle.Limiter, rate throttle.Rate) *fair.Keyed[netip.Addr] {
	group := fair.New(total)
	return fair.NewKeyed(func(netip.Addr) (throttle.Limiter, error) {
		own, ownErr := bucket.New(rate)
		share, shareErr := group.Share(1)
		return throttle.Chain(own, share), errors.Join(ownErr, shareErr)
	})
}

// address completes what was given for a flag. No host means loopback, so that nothing is exposed by accident.
func address(flag, text string) (string, error) {
	full := units.Tidy(text)
	if !strings.Contains(full, ":") {
		full = ":" + full
	}
	host, port, err := net.SplitHostPort(full)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("--%s needs PORT, HOST:PORT or [IPv6]:PORT, but got %q", flag, text)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// listenOnlyOn listens only in the address family of addr. With the network "tcp", Go takes 0.0.0.0 to mean IPv6 as well.
func (m *Mode) listenOnlyOn(addr string) (net.Listener, error) {
	network := "tcp"
	if a, err := netip.ParseAddrPort(addr); err == nil && a.Addr().Is4() {
		network = "tcp4"
	}
	var config net.ListenConfig
	if len(m.limits.Options()) > 0 {
		config.Control = throttle.ShapingControl
	}
	return config.Listen(context.Background(), network, addr)
}

// leadsBack reports whether to is plainly the address that the proxy listens on.
func leadsBack(to string, own *net.TCPAddr) bool {
	a, err := netip.ParseAddrPort(strings.Replace(to, "localhost:", "127.0.0.1:", 1))
	ip := net.IP(a.Addr().AsSlice())
	return err == nil && int(a.Port()) == own.Port &&
		(ip.Equal(own.IP) || own.IP.IsUnspecified() && ip.IsLoopback() || ip.IsUnspecified() && own.IP.IsLoopback())
}
