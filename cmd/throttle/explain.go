package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// explainFlags returns the error for flags that could not be parsed.
func explainFlags(flags *pflag.FlagSet, args []string, err error) error {
	// pflag reads a long flag with one dash as several short ones, so its error would name a letter which the user never
	// meant.
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		// -rate is also valid as pv's -r -a -t -e.
		if long, ok := strings.CutPrefix(name, "-"); ok && long != "rate" && flags.Lookup(long) != nil {
			return fmt.Errorf("unknown shorthand flag %s; write -%[1]s", name)
		}
	}
	if isProxy := flags.Lookup("listen") != nil; isProxy && flags.NArg() > 0 {
		return fmt.Errorf("%w; if %q is a program, put -- before it", err, flags.Arg(0))
	}
	if isSet := flags.Lookup("json") != nil; isSet && strings.Contains(err.Error(), "-L") {
		return fmt.Errorf("%w; write the rate without it", err)
	}
	for _, name := range []string{"", "proxy", "set"} {
		other, _ := define(newMode(name))
		if parse(other, args) != nil {
			continue
		}
		if name == "" {
			return fmt.Errorf("%w; it is for copying, see throttle --help", err)
		}
		return fmt.Errorf("%w; it is for throttle %s, with %[2]q as the first word", err, name)
	}
	return fmt.Errorf("%w; see --help", err)
}
