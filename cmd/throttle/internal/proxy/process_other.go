//go:build !unix

package proxy

import (
	"os"
	"os/signal"
	"syscall"
)

// programSignals keeps an interrupt from ending the proxy before the program has ended. So it does for SIGTERM, which
// on Windows says that the console is closing.
func programSignals() <-chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, os.Interrupt, syscall.SIGTERM)
	return c
}

func reloadRequests() <-chan os.Signal { return nil }

func stateRequests() <-chan os.Signal { return nil }

// A witness passes no signal on, because the console sends each to all of its processes.
type witness struct{}

func startWitness() *witness { return nil }

func (*witness) follow(*os.Process) {}

func (*witness) passOn(os.Signal) {}

func (*witness) end() {}

func exitAs(state *os.ProcessState) { os.Exit(state.ExitCode()) }

func exitBy(os.Signal) { os.Exit(1) }

func shutDownOutput() {}

func descriptorLimit() int { return manyDescriptors }
