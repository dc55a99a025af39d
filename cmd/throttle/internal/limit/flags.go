// Package limit turns the command's flags into running limiters, which follow a timetable, a rate file or a limit
// shared through a file or Redis. It also holds throttle set, which changes a shared limit.
package limit

import (
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
)

// RateHelp explains the values of -L.
const RateHelp = `A rate is 10MB/s, 10MiB/s, 100Mbit, 512k (KiB), 1000 (bytes) or pause, and off
or 0 is no limit.
A timetable is a list of [DAY[-DAY]-]HH:MM,RATE, with TZ=ZONE if not local.
`

// Flags are the flags that copying and the proxy have in common.
type Flags struct {
	Quiet       bool   // show only warnings and errors, as -q asks
	CountsLines bool   // the limit is in lines, as -l asks
	Name        string // of this process, in the table of throttle set

	flags                          *pflag.FlagSet
	rate, rateFile, ceiling, burst string
	period                         time.Duration
	noShaping, wantsNice           bool
	share                          string
	weight                         int
	quota                          quotaFlags
	redisFlags
	fallback  string
	announcer *announcer
	pause     reportedPause
	file      *rateFile     // nil without --rate-file
	started   []limitSet    // for State
	nice      *niceLimiters // nil without --nice
}

// Define adds the flags to a set.
func (f *Flags) Define(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVarP(&f.rate, "rate", "L", "off", "the `limit`: a rate or a timetable. With --share or --redis it is the total "+
		"for all the jobs together, and the lowest of theirs applies")
	flags.StringVar(&f.ceiling, "cap", "off", "the highest `rate` of this job alone, under a total that it shares")
	flags.StringVar(&f.rateFile, "rate-file", "", "read the limit from a `file`, and follow its changes")
	flags.StringVar(&f.burst, "burst", "", "the `size` that may go at once (default 50 ms of the rate)")
	flags.DurationVar(&f.period, "period", 0, "send in one burst each `period`, such as 500ms, as Hadoop does")
	flags.StringVar(&f.share, "share", "", "keep one total with all the jobs on this machine that name this `file`")
	flags.IntVar(&f.weight, "weight", 1, "this job's `weight` under --share; 2 gets twice as much as 1")
	f.defineRedis(flags)
	flags.StringVar(&f.fallback, "fallback", "", "start also if Redis cannot be reached, and use this `rate` until it is")
	f.quota.define(flags)
	flags.BoolVar(&f.noShaping, "no-shaping", false, "do not make the kernel's buffers for sockets and files follow the limit")
	flags.BoolVarP(&f.Quiet, "quiet", "q", false, "show only warnings and errors")
}

// Options returns the options of every wrapper.
func (f *Flags) Options() []throttle.Option {
	if f.noShaping {
		return nil
	}
	return []throttle.Option{throttle.WithShaping()}
}

// Control is the Control function of every dialer and listener. On loopback it keeps the usual first window: there is
// no link to protect, and a server that closes early loses whatever part of its reply did not fit.
func (f *Flags) Control(network, address string, c syscall.RawConn) error {
	if a, err := netip.ParseAddrPort(address); f.noShaping || err == nil && a.Addr().IsLoopback() {
		return nil
	}
	return throttle.ShapingControl(network, address, c)
}

// exclusive returns an error if more than one of the named flags is given.
func exclusive(flags *pflag.FlagSet, names ...string) error {
	var given []string
	for _, name := range names {
		if flags.Changed(name) {
			given = append(given, "--"+name)
		}
	}
	if len(given) > 1 {
		return fmt.Errorf("%s do not go together; give one of them", strings.Join(given, " and "))
	}
	return nil
}
