package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
)

const setHelp = `Usage: throttle set --share FILE [RATE|pause|resume|reset]
       throttle set --redis URL --key NAME [RATE|pause|resume|reset]
       throttle set --quota-file FILE

Changes a shared limit for every process that uses it, within a second. A rate
overrides their -L, also after they restart, until reset. A pause lasts until
resume. It prints the state that results, and without a value only prints the
state.

A file has two separate totals: one for copies and what the clients of proxies
send, and one for what those receive. The change is for both, unless --up or
--down is given. The state includes a table of the processes that are busy.

A key has three separate totals: one for all copies, one for what the clients
of all proxies send, and one for what they receive. Each may use the whole rate
at the same time. The change is for all three, unless --up or --down is given.

%s
Examples:
  throttle set --share ~/uplink 5MB
  throttle set --redis localhost --key uplink
  throttle set --redis localhost --key uplink 50MB/s
  throttle set --redis localhost --key uplink reset
`

// SetMode is throttle set, which changes a limit that is shared through a file or Redis.
type SetMode struct {
	flags            *pflag.FlagSet
	share, quotaFile string
	redisFlags
	up, down bool
}

// Define adds the mode's flags, and returns its help, in which %s stands for them.
func (m *SetMode) Define(flags *pflag.FlagSet) string {
	m.flags = flags
	flags.StringVar(&m.share, "share", "", "the `file` of the shared limit")
	m.defineRedis(flags)
	flags.StringVar(&m.quotaFile, "quota-file", "", "show what is used and left of the quota in this `file`, and when it resets")
	flags.BoolVar(&m.up, "up", false, "change only what the clients of proxies send and, with --share, copies")
	flags.BoolVar(&m.down, "down", false, "change only what the clients of proxies receive")
	return setHelp
}

// Run makes the change that args name, if any, and prints the state.
func (m *SetMode) Run(args []string) error {
	if m.flags.Changed("quota-file") {
		return m.showQuota(len(args) > 0)
	}
	if m.up && m.down && len(args) > 1 {
		return errors.New("set takes one value; run it once with --up and once with --down")
	}
	change, err := parseChange(args)
	if err := cmp.Or(exclusive(m.flags, "share", "redis"), exclusive(m.flags, "share", "key"), err); err != nil {
		return err
	}
	if m.flags.Changed("share") {
		return m.runShare(change, len(args) > 0)
	}
	return m.runRedis(change, len(args) > 0)
}

func (m *SetMode) runRedis(change func(sharedLimiter) error, changes bool) error {
	var lines strings.Builder
	nodes, limited := 0, 0
	for _, direction := range m.directions() {
		lim, err := m.open(direction, throttle.Unlimited)
		if err != nil {
			return err
		}
		if err := change(lim); err != nil {
			return err
		}
		state, err := lim.Inspect(context.Background())
		if err != nil {
			return err
		}
		nodes += state.Nodes
		if state.Rate > 0 && state.Rate < throttle.Unlimited {
			limited++
		}
		shared := sharedState{state.Rate, state.HighestConfigured, state.Overridden, state.Paused, state.Nodes}
		fmt.Fprintf(&lines, "%-11s %s\n", users[direction]+":", shared)
	}
	if limited > 1 {
		lines.WriteString("These are separate totals: each may use its whole rate at the same time.\n")
	}
	if _, err := fmt.Print(lines.String()); err != nil {
		return err
	}
	if nodes == 0 && changes {
		console.Warn(fmt.Errorf("no node uses the key %q now; check its spelling, "+
			"unless they are idle or have yet to start", m.key))
	}
	return nil
}

// users names those who use the key of each direction.
var users = map[string]string{copying: "copies", "up": "proxy up", "down": "proxy down"}

func (m *SetMode) directions() []string {
	switch {
	case m.up && m.down:
		return []string{"up", "down"}
	case m.up:
		return []string{"up"}
	case m.down:
		return []string{"down"}
	}
	return []string{copying, "up", "down"}
}

// parseChange returns what the arguments ask for. Without any, that does nothing.
func parseChange(args []string) (func(sharedLimiter) error, error) {
	if len(args) == 0 {
		return func(sharedLimiter) error { return nil }, nil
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
	return func(lim sharedLimiter) error { return lim.SetRate(throttle.Rate(rate)) }, err
}

// A sharedState is what a file or Redis holds for one total.
type sharedState struct {
	rate, highest      throttle.Rate
	overridden, paused bool
	nodes              int
}

func (s sharedState) String() string {
	text := "no rate stored"
	switch {
	case s.overridden:
		text = describe(s.rate, false) + ", stored by throttle set"
	case s.nodes > 0:
		text = describe(s.rate, false) + ", the lowest configured rate of the nodes"
	}
	if s.highest > 0 {
		text += ", which differ up to " + describe(s.highest, false)
	}
	if s.paused {
		text += "; paused until resume"
	}
	if s.nodes == 1 {
		return text + "; 1 node in use"
	}
	return fmt.Sprintf("%s; %d nodes in use", text, s.nodes)
}
