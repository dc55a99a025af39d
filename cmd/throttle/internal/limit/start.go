package limit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/period"
)

// These name the limits of a job. A copy shares the total of up.
const (
	copying = "limit"
	up      = "up"
	down    = "down"
	both    = "both"
)

// StartCopy starts the one limit of a copy.
func (f *Flags) StartCopy() (*Limit, error) {
	p, err := f.plan()
	if err != nil {
		return nil, err
	}
	limits, err := f.start(true, part{p, []string{copying}})
	return limits[copying], err
}

// Totals are the limits of a proxy's two directions.
type Totals struct {
	Up, Down *Limit
	nice     *niceLimiters
}

// ForStreams returns the limiters that the bytes of each direction have to pass.
func (t Totals) ForStreams() (up, down throttle.Limiter) {
	if t.nice != nil {
		return throttle.Chain(t.nice.up, t.Up), throttle.Chain(t.nice.down, t.Down)
	}
	return t.Up, t.Down
}

// DefineTotals adds the flags that only a proxy has.
func (f *Flags) DefineTotals() {
	f.flags.String(up, "", "the `limit` for what clients send, in place of -L")
	f.flags.String(down, "", "the `limit` for what they receive, in place of -L")
	f.flags.StringArrayVar(&f.quota.counts, "quota-counts", nil, "the `direction` that a quota counts: up, down or both (the default)")
	f.flags.BoolVar(&f.wantsNice, "nice", false, "give way to other traffic on the link, with the limit as the ceiling")
}

// StartTotals starts the limits of a proxy. It fails if Redis refuses them.
func (f *Flags) StartTotals() (Totals, error) {
	p, err := f.plan()
	if err != nil {
		return Totals{}, err
	}
	if f.nice, err = f.startNice(); err != nil {
		return Totals{}, err
	}
	var parts []part
	common := part{plan: p}
	for _, name := range []string{up, down} {
		if !f.flags.Changed(name) {
			common.names = append(common.names, name)
			continue
		}
		table, err := parseLimit(f.flags.Lookup(name).Value.String())
		if err != nil {
			return Totals{}, fmt.Errorf("--%s: %w", name, err)
		}
		parts = append(parts, part{plan{table: table}, []string{name}})
	}
	if common.names == nil && p.table != nil {
		return Totals{}, errors.New("with both --up and --down, -L and --rate-file have nothing to limit; leave one out")
	}
	limits, err := f.start(false, append(parts, common)...)
	if err == nil {
		err = f.check(limits)
	}
	return Totals{limits[up], limits[down], f.nice}, err
}

// A part is the limits of a job that follow one plan.
type part struct {
	plan
	names []string
}

// start makes the limits, and has each follow its plan for as long as the program runs.
func (f *Flags) start(isCopy bool, parts ...part) (map[string]*Limit, error) {
	// The quota comes first, so that a job with a mistake in it changes no shared rate.
	volumes, err := f.openVolumes(isCopy)
	if err != nil {
		return nil, err
	}
	limits := map[string]*Limit{}
	for _, p := range parts {
		set := limitSet{p.names, limits, f.announcer}
		for _, name := range p.names {
			l := &Limit{volumes: slices.DeleteFunc(slices.Clone(volumes), func(v *volume) bool { return v.counts != both && v.counts != name })}
			if err := f.makeParts(l, name, p.plan); err != nil {
				return nil, err
			}
			l.link()
			limits[name] = l
		}
		f.started = append(f.started, set)
	}
	for i, p := range parts {
		if err := p.start(f.started[i]); err != nil {
			return nil, err
		}
	}
	for _, l := range limits {
		if l.shared != nil {
			l.shared.watch(l)
		}
	}
	return limits, nil
}

// makeParts sets the ceiling of l, its own limiter and any shared one.
func (f *Flags) makeParts(l *Limit, name string, p plan) (err error) {
	err = cmp.Or(exclusive(f.flags, "burst", "period", "share", "redis"),
		exclusive(f.flags, "share", "key"), exclusive(f.flags, "share", "fallback"))
	if err != nil {
		return err
	}
	if l.ceiling, err = parseRate("cap", f.ceiling); err != nil {
		return err
	}
	switch {
	case f.flags.Changed("share") || f.flags.Changed("weight"):
		l.shared, err = f.joinShare(name)
	case f.flags.Changed("redis") || f.flags.Changed("key") || f.flags.Changed("fallback"):
		l.shared, err = f.joinRedis(name)
	default:
		l.own, err = f.newOwnLimiter(min(p.firstRate(), l.ceiling))
		return err
	}
	if err == nil {
		l.shared.ownLimit = p.table != nil || f.flags.Changed("cap")
		l.own, err = bucket.New(l.ceiling)
	}
	return err
}

func (f *Flags) newOwnLimiter(rate throttle.Rate) (ownLimiter, error) {
	switch {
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

// parseRate reads the value of a flag.
func parseRate(flag, text string) (throttle.Rate, error) {
	rate, err := throttle.ParseRate(text)
	if err != nil {
		return 0, fmt.Errorf("--%s: %w", flag, errors.Unwrap(err))
	}
	return rate, nil
}
