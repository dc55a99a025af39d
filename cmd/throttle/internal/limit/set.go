package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
)

const setHelp = `Usage: throttle set --share FILE [RATE|pause|resume|reset]
       throttle set --redis URL --key NAME [RATE|pause|resume|reset]
       throttle set --quota-file FILE [--used SIZE] [--quota PLAN]

Shows a total that jobs share, or a quota, and changes it for every job within
seconds. Without a change it only prints the state.

  RATE     such as 5MB, or off or 0 for no limit; it overrides the -L of the
           jobs until reset
  pause    holds all the jobs until resume
  reset    returns to the -L of the active jobs; it does not end a pause

Copies and uploads have one total, and the downloads of proxies another. A
change is for both, unless --up or --down is given.

kB, MB and GB are powers of 1,000. KiB, MiB, GiB and a lone K, M or G are powers
of 1,024.

%s
Examples:
  throttle set --share ~/uplink 5MB
  throttle set --share ~/uplink --quota-file ~/isp.quota --json
  throttle set --quota-file ~/isp.quota --used 310GB
  throttle set --redis localhost --key uplink 50MB/s
  throttle set --redis localhost --key uplink reset
`

// SetMode is throttle set, which changes a limit that is shared through a file or Redis.
type SetMode struct {
	flags                        *pflag.FlagSet
	share, quotaFile, plan, used string
	redisFlags
	up, down, json bool
}

// Define adds the mode's flags, and returns its help, in which %s stands for them.
func (m *SetMode) Define(flags *pflag.FlagSet) string {
	m.flags = flags
	flags.StringVar(&m.share, "share", "", "the `file` that the jobs name with --share")
	m.defineRedis(flags)
	flags.StringVar(&m.quotaFile, "quota-file", "", "the `file` of the quota")
	flags.StringVar(&m.used, "used", "", "correct the quota's count to this `size`, or to 0")
	flags.StringVar(&m.plan, "quota", "", "make the quota with this `plan`, such as 1TB/month, or change its plan for all jobs; the count stays")
	flags.BoolVar(&m.up, up, false, "change only the total for copies and uploads")
	flags.BoolVar(&m.down, down, false, "change only the total for downloads")
	flags.BoolVar(&m.json, "json", false, "print the state as JSON")
	return setHelp
}

// Run makes the change that args name, if any, and prints the state.
func (m *SetMode) Run(args []string) error {
	if m.up && m.down && len(args) > 1 {
		return errors.New("set takes one value; run it once with --up and once with --down")
	}
	change, err := parseChange(args)
	if err := cmp.Or(exclusive(m.flags, "share", "redis"), exclusive(m.flags, "share", "key"), err); err != nil {
		return err
	}
	hasKey := m.flags.Changed("redis") || m.flags.Changed("key")
	if m.flags.Changed("quota-file") && !hasKey && !m.flags.Changed("share") && (change != nil || m.up || m.down) {
		return errors.New("a value is for --share or --redis; to change a quota, give --used SIZE or --quota PLAN")
	}
	if !m.flags.Changed("quota-file") && (m.flags.Changed("used") || m.flags.Changed("quota")) {
		return errors.New("--used and --quota need the --quota-file to change")
	}
	if !hasKey && !m.flags.Changed("share") && !m.flags.Changed("quota-file") {
		return errors.New("set needs --share FILE, --quota-file FILE, or both --redis URL and --key NAME")
	}
	var r report
	if m.flags.Changed("quota-file") { // first, so that a mistake in it changes nothing
		if r.Quota, err = m.changeQuota(); err != nil {
			return err
		}
	}
	switch {
	case m.flags.Changed("share"):
		err = m.eachTotal(&r, change, m.changeShare)
	case hasKey:
		err = m.eachTotal(&r, change, m.changeKey)
	}
	if err != nil {
		return err
	}
	if err := r.print(m.json); err != nil {
		return err
	}
	if change != nil && r.jobs() == 0 {
		console.Warn(fmt.Errorf("no job uses %q now; check its spelling, unless they have yet to start", cmp.Or(m.share, m.key)))
	}
	return nil
}

// A change is what the value of throttle set asks for. It is nil if there is no value.
type change func(sharedLimiter) error

var errUnused = errors.New("the total has no file")

// eachTotal calls apply for each direction that the flags choose, and adds the result to r.
func (m *SetMode) eachTotal(r *report, c change, apply func(string, change) (sharedState, error)) error {
	for _, direction := range []string{up, down} {
		if m.up != m.down && m.up != (direction == up) {
			continue
		}
		switch state, err := apply(direction, c); {
		case err == nil:
			r.add(direction, state)
		case !errors.Is(err, errUnused):
			return err
		}
	}
	if r.Totals == nil {
		return fmt.Errorf("--share: nothing has used %q yet; check its spelling", m.share)
	}
	return nil
}

// changeShare creates a file only for a change, so that a misspelt path is noticed.
func (m *SetMode) changeShare(direction string, c change) (sharedState, error) {
	path := sharePath(m.share, direction)
	if _, err := os.Lstat(path); c == nil && errors.Is(err, fs.ErrNotExist) {
		return sharedState{}, errUnused
	}
	member, err := openShare(path)
	if err != nil {
		return sharedState{}, err
	}
	defer func() { _ = member.Close() }()
	if c != nil {
		if err := c(member); err != nil {
			return sharedState{}, err
		}
	}
	return member.Inspect(context.Background())
}

func (m *SetMode) changeKey(direction string, c change) (sharedState, error) {
	node, err := m.openTotal(direction)
	if err != nil {
		return sharedState{}, err
	}
	var uploads *cluster.Limiter
	if _, err = inspectNode(node); err == nil && direction == up {
		uploads, err = m.carryOver(node)
	}
	for _, each := range []*cluster.Limiter{uploads, node} {
		if err == nil && each != nil && c != nil {
			err = c(each)
		}
	}
	if err != nil {
		return sharedState{}, err
	}
	return inspectNode(node)
}

// parseChange returns what the arguments ask for.
func parseChange(args []string) (change, error) {
	if len(args) == 0 {
		return nil, nil
	}
	text := units.Tidy(strings.Join(args, " "))
	switch strings.ToLower(text) {
	case "pause", "paused":
		return sharedLimiter.Pause, nil
	case "resume":
		return sharedLimiter.Resume, nil
	case "reset":
		return sharedLimiter.ResetRate, nil
	}
	rate, err := units.ParseRate(text)
	if err != nil {
		return nil, fmt.Errorf("%w; the other values are pause, resume and reset", err)
	}
	return func(lim sharedLimiter) error { return lim.SetRate(throttle.Rate(rate)) }, nil
}
