// Throttle copies files or standard input to standard output at a limited rate, or limits a TCP service or a program as a proxy.
// Run throttle --help for its options.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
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

func run(args []string) error {
	var m mode = new(pipe.Mode)
	if len(args) > 0 {
		if named := map[string]mode{"proxy": new(proxy.Mode), "set": new(limit.SetMode)}[args[0]]; named != nil {
			m, args = named, args[1:]
		}
	}
	flags := pflag.NewFlagSet("throttle", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetNormalizeFunc(pipe.AcceptPvNames)
	flags.SetOutput(io.Discard)
	usage := m.Define(flags)
	help := flags.BoolP("help", "h", false, "show this help")
	version := flags.BoolP("version", "V", false, "show the version")
	set := func(flag *pflag.Flag, value string) error { return pipe.SetFlag(flags, flag, value) }
	if err := flags.ParseAll(args, set); err != nil {
		return explainFlags(flags, args, err)
	}
	if *help {
		_, err := fmt.Printf(usage, strings.ReplaceAll(flags.FlagUsagesWrapped(80), "[=true|false]", strings.Repeat(" ", 13)))
		return err
	}
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		_, err := fmt.Println("throttle", info.Main.Version)
		return err
	}
	return m.Run(flags.Args())
}

// explainFlags returns the error for flags that could not be parsed. pflag reads a long flag with one dash as several
// short ones, so its error would name a letter which the user never meant.
func explainFlags(flags *pflag.FlagSet, args []string, err error) error {
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		// -rate is also valid as pv's -r -a -t -e.
		if long, ok := strings.CutPrefix(name, "-"); ok && long != "rate" && flags.Lookup(long) != nil {
			return fmt.Errorf("unknown shorthand flag %s; write -%[1]s", name)
		}
	}
	return fmt.Errorf("%w; see --help", err)
}
