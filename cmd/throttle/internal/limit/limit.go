// Package limit turns the command's flags into running limiters, which follow a timetable, a rate file or a limit
// shared through a file or Redis. It also holds throttle set, which changes a shared limit.
package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/period"
	"github.com/throttle/throttle/timetable"
)

// Flags are the flags that copying and the proxy have in common.
type Flags struct {
	Quiet       bool   // show only warnings and errors, as -q asks
	CountsLines bool   // the limit is in lines, as -l asks
	Name        string // of this process, in the table of throttle set

	flags                 *pflag.FlagSet
	rate, rateFile, burst string
	period                time.Duration
	noShaping, wantsNice  bool
	share                 string
	weight                int
	quota                 quotaFlags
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
	flags.StringVarP(&f.rate, "rate", "L", "off", "the `limit`: a rate or a timetable")
	flags.StringVar(&f.rateFile, "rate-file", "", "read the limit from a `file`, and follow its changes")
	flags.StringVar(&f.burst, "burst", "", "the `size` that may go at once (default 50 ms of the rate)")
	flags.DurationVar(&f.period, "period", 0, "send one budget each period, as Hadoop does")
	flags.StringVar(&f.share, "share", "", shareUsage)
	flags.IntVar(&f.weight, "weight", 1, "the `weight` of this process in a limit that is shared with --share")
	f.defineRedis(flags)
	flags.StringVar(&f.fallback, "fallback", "", "the `rate` until Redis is first reached (default a tenth of the limit)")
	f.quota.define(flags)
	flags.BoolVar(&f.noShaping, "no-shaping", false, "leave socket buffers and the writeback of files to the kernel")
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

// parseLimit reads a rate, in which a bare number is bytes as in pv, or a timetable.
func parseLimit(text string) (*timetable.Timetable, error) {
	if rate, err := throttle.ParseRate(text); err == nil {
		text = rate.String()
	}
	table, err := timetable.Parse(text)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	warnOfZone(table)
	return table, nil
}

// A plan is the present timetable, and the later ones that a rate file brings.
type plan struct {
	table   *timetable.Timetable
	changes <-chan *timetable.Timetable
}

func (f *Flags) plan() (plan, error) {
	if err := exclusive(f.flags, "rate", "rate-file"); err != nil {
		return plan{}, err
	}
	if f.flags.Changed("rate-file") {
		f.file = &rateFile{path: f.rateFile, changes: make(chan *timetable.Timetable)}
		return f.file.watch()
	}
	table, err := parseLimit(f.rate)
	return plan{table: table}, err
}

// A Limiter is one that a timetable can steer.
type Limiter interface {
	throttle.Limiter
	timetable.Target
	Pause()
	Resume()
	Stats() throttle.Stats
}

func (f *Flags) newLimiter(rate throttle.Rate, name string) (Limiter, error) {
	if err := exclusive(f.flags, "burst", "period", "share", "redis"); err != nil {
		return nil, err
	}
	if err := cmp.Or(exclusive(f.flags, "share", "key"), exclusive(f.flags, "share", "fallback")); err != nil {
		return nil, err
	}
	switch {
	case f.flags.Changed("share") || f.flags.Changed("weight"):
		return f.newMember(rate, name)
	case f.flags.Changed("redis") || f.flags.Changed("key") || f.flags.Changed("fallback"):
		return f.newRedisNode(rate, name)
	case f.flags.Changed("period"):
		return period.New(rate, period.WithPeriod(f.period))
	case f.flags.Changed("burst"):
		burst, err := units.ParseSize(f.burst)
		if err != nil {
			return nil, fmt.Errorf("--burst: %w", err)
		}
		return bucket.New(rate, bucket.WithBurst(burst))
	}
	return bucket.New(rate)
}

// start makes a limiter for each name, and has them all follow p for as long as the program runs.
func (f *Flags) start(p plan, names ...string) (map[string]Limiter, error) {
	rate, paused := p.table.At(time.Now())
	all := limitSet{names, map[string]Limiter{}, f.announcer}
	for _, name := range names {
		lim, err := f.newLimiter(cmp.Or(rate, throttle.Unlimited), name)
		if err != nil {
			return nil, err
		}
		all.limiters[name] = lim
	}
	if paused {
		all.Pause()
	} else if err := all.SetRate(rate); err != nil {
		return nil, err
	}
	f.started = append(f.started, all)
	go p.steer(all)
	return all.limiters, nil
}

// steer applies each timetable to target until the next one comes. It never returns.
func (p plan) steer(target timetable.Target) {
	table := p.table
	for {
		ctx, cancel := context.WithCancel(context.Background())
		next := make(chan *timetable.Timetable, 1)
		go func() {
			next <- <-p.changes
			cancel()
		}()
		err := table.Apply(ctx, target)
		if ctx.Err() == nil {
			console.Warn(err)
		}
		table = <-next
	}
}

// A limitSet is the limiters that follow one plan, as a timetable.Target whose changes are announced.
type limitSet struct {
	names     []string
	limiters  map[string]Limiter
	announcer *announcer
}

func (s limitSet) SetRate(rate throttle.Rate) error {
	for _, name := range s.names {
		if err := s.limiters[name].SetRate(rate); err != nil {
			return err
		}
		s.announcer.show(name, rate, false)
	}
	return nil
}

func (s limitSet) Pause() {
	for _, name := range s.names {
		s.limiters[name].Pause()
		s.announcer.show(name, 0, true)
	}
}

func (s limitSet) Resume() {
	for _, lim := range s.limiters {
		lim.Resume()
	}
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
