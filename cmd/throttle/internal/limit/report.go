package limit

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/quota"
)

// A report is what throttle set prints. docs/command.md describes its JSON, on which scripts rely.
type report struct {
	Totals []totalReport `json:"totals,omitempty"`
	Quota  *quotaReport  `json:"quota,omitempty"`
}

type totalReport struct {
	Direction string      `json:"direction"`
	Rate      *int64      `json:"rate"` // nil for no limit
	Stored    bool        `json:"stored"`
	Paused    bool        `json:"paused"`
	Nodes     int         `json:"nodes"`
	Jobs      []jobReport `json:"jobs"`

	state sharedState
}

type jobReport struct {
	Name   string `json:"name"`
	PID    int    `json:"pid"`
	Weight int    `json:"weight"`
	State  string `json:"state"`
	Rate   int64  `json:"rate"`
	Bytes  int64  `json:"bytes"`
}

type quotaReport struct {
	Used    int64     `json:"used"`
	Allowed int64     `json:"allowed"`
	Left    int64     `json:"left"`
	Resets  time.Time `json:"resets,omitzero"`
	Plan    string    `json:"plan,omitempty"`
}

func (r *report) add(direction string, s sharedState) {
	t := totalReport{Direction: direction, Stored: s.Overridden, Paused: s.Paused, Nodes: s.Nodes, Jobs: []jobReport{}, state: s}
	if s.Rate > 0 && s.Rate < throttle.Unlimited {
		t.Rate = (*int64)(&s.Rate)
	}
	for _, m := range append(s.Members, s.Idle...) {
		state := m.State
		switch {
		case s.Paused:
			state = "paused"
		case state == "quota":
			state = "waiting for its quota"
		case state == "":
			state = "busy"
		}
		t.Jobs = append(t.Jobs, jobReport{m.Name, m.PID, m.Weight, state, int64(m.Rate), m.Bytes})
	}
	r.Totals = append(r.Totals, t)
}

// jobs returns how many are known to be running.
func (r *report) jobs() (n int) {
	for _, t := range r.Totals {
		n += max(t.Nodes, len(t.Jobs))
	}
	return n
}

func (r *report) print(asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(r)
	}
	var text strings.Builder
	for _, t := range r.Totals {
		fmt.Fprintf(&text, "%s: %s\n%s", totalTitles[t.Direction], t.summary(), t.table())
	}
	if r.Quota != nil && r.Totals != nil {
		text.WriteString("quota: ")
	}
	if r.Quota != nil {
		fmt.Fprintln(&text, r.Quota)
	}
	_, err := fmt.Print(text.String())
	return err
}

func (t totalReport) summary() string {
	s, text := t.state, "no rate stored"
	switch {
	case s.Overridden:
		text = describe(s.Rate, false) + ", stored by throttle set"
	case s.Nodes > 0:
		text = describe(s.Rate, false) + ", the lowest configured rate of the jobs"
	case t.Rate != nil:
		text = describe(s.Rate, false) + ", the last configured rate of a job"
	}
	if s.HighestConfigured > 0 {
		text += ", which differ up to " + describe(s.HighestConfigured, false)
	}
	if s.Paused {
		text += "; paused until resume"
	}
	jobs := fmt.Sprint(s.Nodes+len(s.Idle), " jobs")
	if s.Nodes+len(s.Idle) == 1 {
		jobs = "1 job"
	}
	if len(s.Idle) > 0 {
		return fmt.Sprintf("%s; %s, of which %d active", text, jobs, s.Nodes)
	}
	return fmt.Sprintf("%s; %s active", text, jobs)
}

func (t totalReport) table() string {
	if len(t.Jobs) == 0 {
		return ""
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "  NAME\tPROCESS\tWEIGHT\tRATE\tBYTES\tSTATE")
	for _, j := range t.Jobs {
		_, _ = fmt.Fprintf(table, "  %s\t%d\t%d\t%s/s\t%s\t%s\n", j.Name, j.PID, j.Weight, describeSize(j.Rate), describeSize(j.Bytes), j.State)
	}
	_ = table.Flush()
	return text.String()
}

func (q *quotaReport) String() string {
	if q.Resets.IsZero() {
		return fmt.Sprintf("0B of %s used, %[1]s left; nothing has moved in the present period", describeSize(q.Allowed))
	}
	text := describeUsage(quota.Usage{Used: q.Used, Allowed: q.Allowed, Resets: q.Resets})
	if q.Plan != "" {
		text += "; the plan is " + q.Plan
	}
	return text
}
