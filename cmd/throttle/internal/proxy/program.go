package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/direct"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
)

// proxyVariables are given to the program in both letter cases, since programs differ in which they read.
var proxyVariables = []string{"http_proxy", "https_proxy"}

// checkNoProxy refuses to run where the environment names a proxy, since the program would then bypass that one.
func checkNoProxy() error {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		lower := strings.ToLower(name)
		if strings.TrimSpace(value) != "" && (slices.Contains(proxyVariables, lower) || lower == "all_proxy") {
			return fmt.Errorf("%s already names a proxy, which the program would bypass; unset it, "+
				"or limit that proxy with --listen and --to, and point %[1]s at the new port", name)
		}
	}
	return nil
}

// programEnvironment returns this process's environment with the proxy added, and without no_proxy.
func programEnvironment(proxyURL string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(strings.ToLower(entry), "no_proxy=") })
	for _, name := range proxyVariables {
		env = append(env, name+"="+proxyURL, strings.ToUpper(name)+"="+proxyURL)
	}
	return append(env, "NODE_USE_ENV_PROXY=1") // without it, Node ignores the others
}

// A StartError is a program that could not be started.
type StartError struct{ error }

// Status returns the exit status that a shell gives for the same failure.
func (e StartError) Status() int {
	if errors.Is(e.error, exec.ErrNotFound) || errors.Is(e.error, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// runProgram serves an HTTP proxy for as long as a program runs, and then ends this process as the program ended.
func (m *Mode) runProgram(args []string) error {
	if m.flags.Changed("listen") || m.flags.Changed("to") {
		return errors.New("a program gets a port of its own and names its targets itself; leave out --listen and --to")
	}
	if err := checkNoProxy(); err != nil {
		return err
	}
	ln, err := m.listenOnlyOn("127.0.0.1:0")
	if err != nil {
		return err
	}
	queries := stateRequests()
	s, err := m.startService(ln, m.verbose)
	if err != nil {
		return err
	}
	go onEach(queries, func() { console.Say(s.state()) })
	if !m.verbose {
		go m.limits.WarnOfPauses(s.totals.Up, s.totals.Down)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	proxy := newHTTPProxy(s)
	go proxy.serve(ctx, ln)

	signals := programSignals()
	group := startWitness() // before the watch, which would take it for a descendant of the program
	var watch *direct.Watch
	if !m.allowDirect {
		if watch, err = direct.NewWatch(console.Warn); err != nil {
			limit.Leave(s.totals.Up, s.totals.Down)
			return err
		}
	}
	var state *os.ProcessState
	program, err := startProgram(args, programEnvironment(proxy.url(ln.Addr())))
	if err == nil {
		watch.Start(program.Process.Pid)
		state, err = waitWithSignals(program, signals, group)
	}

	// What the program wrote before its end may still be waiting for the limit, or even to be accepted.
	accepted := whenBacklogIsAccepted(ln.Addr(), stop)
	d := drain{timeout: m.drain, finished: func() bool { return accepted() && proxy.delivered() }}
	if err == nil && state.Success() && !m.flags.Changed("drain") {
		d.restarts = s.uploadProgress()
	}
	interrupted, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	go onEach(signals, interrupt)
	s.programEnded.Store(true)
	cut := s.stop(interrupted, d, (*relay).resetUnlessUploaded, "the end of "+args[0])
	switch err := errors.Join(err, watch.End()); {
	case err != nil:
		return err
	case cut != nil:
		s.reportLoss(cut)
	case !proxy.used.Load():
		console.Warn(fmt.Errorf("%s did not use the proxy, so nothing was limited; "+
			"it has to honour http_proxy or https_proxy", args[0]))
	}
	if refusal := cmp.Or(s.totals.Up.Refusal(), s.totals.Down.Refusal()); refusal != nil {
		s.reportLoss(refusal)
	}
	if s.lost.Load() && state.Success() {
		return fmt.Errorf("%s succeeded, but not all of its traffic was delivered", args[0])
	}
	exitAs(state)
	return nil
}

// whenBacklogIsAccepted calls then once our server at addr has accepted all the clients that have connected so far. It
// finds that out by connecting after them. The function that it returns reports whether that has happened.
func whenBacklogIsAccepted(addr net.Addr, then func()) (happened func() bool) {
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		defer then()
		if c, err := net.DialTCP("tcp", nil, addr.(*net.TCPAddr)); err == nil {
			_ = c.CloseWrite()
			_, _ = io.Copy(io.Discard, c)
			_ = c.Close()
		}
	}()
	return done.Load
}

// startProgram starts a program on our standard streams and in our process group.
func startProgram(args, env []string) (*exec.Cmd, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		if len(args) == 1 && strings.Contains(args[0], " ") {
			err = fmt.Errorf("%w; no shell reads the program's line, so write sh -c before it", err)
		}
		return nil, StartError{err}
	}
	return cmd, nil
}

// waitWithSignals waits for a program to end, and passes signals on to it meanwhile.
func waitWithSignals(cmd *exec.Cmd, signals <-chan os.Signal, group *witness) (*os.ProcessState, error) {
	group.follow(cmd.Process)
	defer group.end()
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			group.passOn(s)
		case err := <-ended:
			if cmd.ProcessState == nil {
				return nil, err
			}
			return cmd.ProcessState, nil
		}
	}
}
