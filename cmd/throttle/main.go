// Throttle copies files or standard input to standard output at a limited rate, or limits a TCP service or a program as a proxy.
// Run throttle --help for its options.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	_ "time/tzdata" // for timetables on Windows and in bare containers

	"github.com/spf13/pflag"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
	"github.com/throttle/throttle/cmd/throttle/internal/pipe"
	"github.com/throttle/throttle/cmd/throttle/internal/proxy"
)

// A mode is one way to run the command.
type mode interface {
	// Define adds the mode's flags, and returns its help, in which %s stands for them.
	Define(flags *pflag.FlagSet) (help string)
	Run(args []string) error
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		console.Warn(err)
		if failed := new(proxy.StartError); errors.As(err, failed) {
			os.Exit(failed.Status())
		}
		os.Exit(1)
	}
}

// newMode returns the mode that a first word names, or nil. Copying has no name.
func newMode(name string) mode {
	return map[string]mode{"": new(pipe.Mode), "proxy": new(proxy.Mode), "set": new(limit.SetMode)}[name]
}

// define returns the flags of a mode, and its help.
func define(m mode) (flags *pflag.FlagSet, usage string) {
	flags = pflag.NewFlagSet("throttle", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetNormalizeFunc(pipe.AcceptPvNames)
	flags.SetOutput(io.Discard)
	usage = m.Define(flags)
	flags.BoolP("help", "h", false, "show this help")
	flags.BoolP("version", "V", false, "show the version")
	return flags, usage
}

func parse(flags *pflag.FlagSet, args []string) error {
	return flags.ParseAll(args, func(flag *pflag.Flag, value string) error { return pipe.SetFlag(flags, flag, value) })
}

func run(args []string) error {
	m := newMode("")
	if len(args) > 0 && args[0] != "" {
		if named := newMode(args[0]); named != nil {
			m, args = named, args[1:]
		}
	}
	flags, usage := define(m)
	if err := parse(flags, args); err != nil {
		return explainFlags(flags, args, err)
	}
	if help, _ := flags.GetBool("help"); help {
		_, err := fmt.Printf(usage, describeFlags(flags))
		return err
	}
	version, _ := flags.GetBool("version")
	if info, ok := debug.ReadBuildInfo(); ok && version {
		_, err := fmt.Println("throttle", info.Main.Version)
		return err
	}
	return m.Run(flags.Args())
}
