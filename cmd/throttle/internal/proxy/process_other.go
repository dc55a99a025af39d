//go:build !unix

package proxy

import (
	"os"
	"os/signal"
)

// programSignals keeps an interrupt from ending the proxy before the program has ended.
func programSignals() <-chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, os.Interrupt)
	return c
}

func reloadRequests() <-chan os.Signal { return nil }

func stateRequests() <-chan os.Signal { return nil }

// cameFromTheKeyboard reports true, because the console sends an interrupt to all of its processes.
func cameFromTheKeyboard(os.Signal) bool { return true }

func exitAs(state *os.ProcessState) { os.Exit(state.ExitCode()) }

func exitBy(os.Signal) { os.Exit(1) }

func shutDownOutput() {}

func descriptorLimit() int { return manyDescriptors }
