package limit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/quota"
)

// quotaFlags describe the volume quotas of a job. The first --quota belongs to the first --quota-file, and so on.
type quotaFlags struct{ plans, files, after, counts []string }

func (q *quotaFlags) define(flags *pflag.FlagSet) {
	flags.StringArrayVar(&q.files, "quota-file", nil, "count the bytes in this `file`, with all the jobs that name it; repeat it for several quotas")
	flags.StringArrayVar(&q.plans, "quota", nil, "the `plan` of a new quota file, such as 500GB/month or 20GB/28days")
	flags.StringArrayVar(&q.after, "after-quota", nil, "`what` to do once it is spent: wait (the default), fail, or go on at a rate")
}

// forFile returns the value of a flag that is given never, once for all the files, or once for each.
func (q *quotaFlags) forFile(i int, flag string, values []string, absent string) (string, error) {
	switch len(values) {
	case 0:
		return absent, nil
	case 1:
		return values[0], nil
	case len(q.files):
		return values[i], nil
	}
	return "", fmt.Errorf("--%s is given %d times; give it once, or once for each --quota-file", flag, len(values))
}

// openVolumes opens the quotas that the flags ask for. A copy ends with the error of a refusal, and a proxy goes on.
func (f *Flags) openVolumes(isCopy bool) (volumes []*volume, err error) {
	switch q := f.quota; {
	case len(q.files) == 0 && len(q.plans)+len(q.after)+len(q.counts) > 0:
		return nil, errors.New("a quota needs --quota-file FILE to keep its count")
	case len(q.plans) > 0 && len(q.plans) != len(q.files):
		return nil, errors.New("a file has one plan; give one --quota for each --quota-file, or none to use the plans in the files")
	case len(q.files) > 0 && f.CountsLines:
		return nil, errors.New("a quota counts bytes, and -l counts lines; give the quota to a second throttle in the pipeline")
	}
	for i := range f.quota.files {
		v, err := f.quota.open(i, isCopy)
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, v)
	}
	for _, v := range volumes {
		v.report()
		go v.watch()
	}
	return volumes, nil
}

func (q *quotaFlags) open(i int, isCopy bool) (*volume, error) {
	planText, err1 := q.forFile(i, "quota", q.plans, "")
	after, err2 := q.forFile(i, "after-quota", q.after, "wait")
	counts, err3 := q.forFile(i, "quota-counts", q.counts, both)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	v, opts, err := parseAfterQuota(after, isCopy)
	if err != nil {
		return nil, err
	}
	if v.counts = strings.ToLower(units.Tidy(counts)); !slices.Contains([]string{up, down, both}, v.counts) {
		return nil, fmt.Errorf("--quota-counts takes up, down or both, and not %q", counts)
	}
	var plan quota.Plan
	if len(q.plans) > 0 {
		if plan, err = parseQuotaPlan(planText); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(q.files[:i], func(earlier string) bool { return sameFile(earlier, q.files[i]) }) {
		return nil, fmt.Errorf("--quota-file: %s is given twice, so it would count each byte twice; give each plan its own file", q.files[i])
	}
	v.Limiter, err = openForJob(q.files[i], plan, opts)
	return v, err
}

// parseQuotaPlan reads the value of --quota.
func parseQuotaPlan(text string) (quota.Plan, error) {
	plan, err := quota.Parse(text)
	if err != nil {
		return plan, fmt.Errorf("--quota: %w", errors.Unwrap(err))
	}
	return plan, nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// openForJob gives a file its plan only if it has none. Otherwise a job with an old command line would undo a change.
func openForJob(path string, plan quota.Plan, opts []quota.Option) (*quota.Limiter, error) {
	lim, err := openQuota(path, quota.Plan{}, opts...)
	var stored quota.Plan
	if err == nil {
		var u quota.Usage
		u, err = lim.Usage()
		stored = u.Plan
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case err != nil && (!missing || plan.IsZero()):
		return nil, err
	case stored.IsZero() && plan.IsZero():
		return nil, fmt.Errorf("--quota-file: %s is from an earlier release, which stored no plan; give --quota once", path)
	case stored.IsZero():
		return openQuota(path, plan, opts...)
	case !plan.IsZero() && plan.String() != stored.String() && plan.String() != datePattern.ReplaceAllString(stored.String(), ""):
		return nil, fmt.Errorf("--quota: the plan in %s is %v, and not %v; leave out --quota to follow it, or change it for all jobs with: "+
			"throttle set --quota-file %s --quota %s", path, stored, plan, quoteWord(path), quoteWord(plan.String()))
	}
	return lim, nil
}

var (
	datePattern = regexp.MustCompile(` from \d+-\d+-\d+`)
	wordPattern = regexp.MustCompile(`^[\w./=+-]+$`)
)

// quoteWord makes text one word for a POSIX shell.
func quoteWord(text string) string {
	if wordPattern.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// openQuota is quota.Open with errors that speak of flags.
func openQuota(path string, plan quota.Plan, opts ...quota.Option) (*quota.Limiter, error) {
	lim, err := quota.Open(path, plan, opts...)
	switch {
	case plan.IsZero() && errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("--quota-file: %s: %w; check its spelling, or give --quota PLAN to make it", path, fs.ErrNotExist)
	case err != nil:
		return nil, fmt.Errorf("--quota-file: %w", errors.Unwrap(err))
	}
	return lim, nil
}

func parseAfterQuota(text string, isCopy bool) (*volume, []quota.Option, error) {
	switch strings.ToLower(units.Tidy(text)) {
	case "wait", "pause":
		return &volume{waits: true, then: "waiting"}, nil, nil
	case "fail":
		if isCopy {
			return new(volume), []quota.Option{quota.WithRefusal()}, nil
		}
		return &volume{then: "refusing all traffic"}, []quota.Option{quota.WithRefusal()}, nil
	}
	rate, err := throttle.ParseRate(text)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("--after-quota takes wait, fail or a rate: %w", errors.Unwrap(err))
	case rate == throttle.Unlimited && !strings.EqualFold(units.Tidy(text), "unlimited"):
		return nil, nil, fmt.Errorf("--after-quota %q may mean to stop or to go on; write wait, fail or unlimited", text)
	}
	return &volume{then: "going on at " + rate.String()}, []quota.Option{quota.WithRateAfter(rate)}, nil
}
