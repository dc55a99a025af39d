package limit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/local"
)

// runShare is throttle set for --share. Only a change creates a file, so that a misspelt path is noticed.
func (m *SetMode) runShare(change func(sharedLimiter) error, changes bool) error {
	var text strings.Builder
	members := 0
	for _, total := range []struct {
		direction, title string
		wanted           bool
	}{{"up", "copies and proxy up", m.up || !m.down}, {"down", "proxy down", m.down || !m.up}} {
		path := sharePath(m.share, total.direction)
		if _, err := os.Lstat(path); !total.wanted || !changes && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		state, err := changeShare(path, change)
		if err != nil {
			return err
		}
		members += state.Nodes
		shared := sharedState{state.Rate, state.HighestConfigured, state.Overridden, state.Paused, state.Nodes}
		fmt.Fprintf(&text, "%s: %s\n%s", total.title, shared, memberTable(state.Members))
	}
	if text.Len() == 0 {
		return fmt.Errorf("--share: nothing has used %q yet; check its spelling", m.share)
	}
	if members == 0 && changes {
		defer console.Warn(fmt.Errorf("no process uses %q now; check its spelling, unless they are idle or have yet to start", m.share))
	}
	_, err := fmt.Print(text.String())
	return err
}

func changeShare(path string, change func(sharedLimiter) error) (local.Snapshot, error) {
	lim, err := openShare(path, throttle.Unlimited)
	if err != nil {
		return local.Snapshot{}, err
	}
	defer func() { _ = lim.Close() }()
	if err := change(lim); err != nil {
		return local.Snapshot{}, err
	}
	return lim.Inspect(context.Background())
}

func memberTable(members []local.Member) string {
	if len(members) == 0 {
		return ""
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "  NAME\tPROCESS\tWEIGHT\tRATE\tBYTES")
	for _, m := range members {
		_, _ = fmt.Fprintf(table, "  %s\t%d\t%d\t%s/s\t%s\n", m.Name, m.PID, m.Weight, describeSize(int64(m.Rate)), describeSize(m.Bytes))
	}
	_ = table.Flush()
	return text.String()
}
