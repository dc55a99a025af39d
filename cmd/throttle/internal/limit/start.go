package limit

import (
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
)

// copying names the one limiter of a copy, as "up" and "down" name those of a proxy.
const copying = "limit"

// StartCopy starts the one limiter of a copy.
func (f *Flags) StartCopy() (Limiter, error) {
	p, err := f.plan()
	if err != nil {
		return nil, err
	}
	limiters, err := f.start(p, copying)
	if err != nil {
		return nil, err
	}
	v, err := f.openVolume(true)
	return meter(limiters[copying], v), err
}

// Totals are the limiters of a proxy's two directions.
type Totals struct {
	Up, Down Limiter
	nice     *niceLimiters
	refusal  *atomic.Pointer[error]
}

// DefineTotals adds the flags that only a proxy has.
func (f *Flags) DefineTotals() {
	f.flags.String("up", "", "the `limit` for what clients send, in place of -L")
	f.flags.String("down", "", "the `limit` for what they receive, in place of -L")
	f.flags.BoolVar(&f.wantsNice, "nice", false, "give way to other traffic on the link, with the limit as the ceiling")
}

// StartTotals starts the limiters of a proxy. It fails if Redis refuses them.
func (f *Flags) StartTotals() (Totals, error) {
	common, err := f.plan()
	if err != nil {
		return Totals{}, err
	}
	if f.nice, err = f.startNice(); err != nil {
		return Totals{}, err
	}
	totals := map[string]Limiter{}
	var rest []string
	for _, name := range []string{"up", "down"} {
		if !f.flags.Changed(name) {
			rest = append(rest, name)
			continue
		}
		table, err := parseLimit(f.flags.Lookup(name).Value.String())
		if err != nil {
			return Totals{}, fmt.Errorf("--%s: %w", name, err)
		}
		own, err := f.start(plan{table: table}, name)
		if err != nil {
			return Totals{}, err
		}
		totals[name] = own[name]
	}
	if len(rest) == 0 && (f.flags.Changed("rate") || f.flags.Changed("rate-file")) {
		return Totals{}, errors.New("with both --up and --down, -L and --rate-file have nothing to limit; leave one out")
	}
	others, err := f.start(common, rest...)
	if err != nil {
		return Totals{}, err
	}
	maps.Copy(totals, others)
	if err := f.check(totals); err != nil {
		return Totals{}, err
	}
	v, err := f.openVolume(false)
	return Totals{meter(totals["up"], v), meter(totals["down"], v), f.nice, new(atomic.Pointer[error])}, err
}
