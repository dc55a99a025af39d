package pipe

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle/internal/units"
)

const pvHelp = `As in pv:
  -p -t -e -r -a -b       show only: bar, time, time left, rate, average, bytes
  -f, -n                  with no terminal, print plain lines or only numbers
  -i SEC, -W, -N NAME     report this often, from the first byte, with a name
  -l                      count and limit lines instead of bytes
  -S                      stop at the size that -s gives
  -I, -w COLUMNS          show the time of day at the end; the width of the bar
  --rate-limit            the same as -L
  -c -C, -B SIZE, -H ROWS accepted, and do nothing
`

// pvFlags are those of pv that work here too.
type pvFlags struct {
	show                                    fields
	name, interval, bufferSize              string
	wait, force, numeric, stopAtSize, lines bool
	width                                   uint
}

// fields says which figures a report has.
type fields struct{ progress, timer, eta, rate, average, bytes, finish bool }

// insteadNote is the annotation of a flag that is refused. It says what to use instead.
const insteadNote = "instead"

func (f *pvFlags) definePv(flags *pflag.FlagSet) {
	pv := pflag.NewFlagSet("", pflag.ContinueOnError)
	pv.BoolVarP(&f.show.progress, "progress", "p", false, "")
	pv.BoolVarP(&f.show.timer, "timer", "t", false, "")
	pv.BoolVarP(&f.show.eta, "eta", "e", false, "")
	pv.BoolVarP(&f.show.rate, "show-rate", "r", false, "") // pv's --rate is our limit
	pv.BoolVarP(&f.show.average, "average-rate", "a", false, "")
	pv.BoolVarP(&f.show.bytes, "bytes", "b", false, "")
	pv.StringVarP(&f.name, "name", "N", "", "")
	pv.StringVarP(&f.interval, "interval", "i", "", "")
	pv.BoolVarP(&f.wait, "wait", "W", false, "")
	pv.BoolVarP(&f.force, "force", "f", false, "")
	pv.BoolVarP(&f.numeric, "numeric", "n", false, "")
	pv.BoolVarP(&f.stopAtSize, "stop-at-size", "S", false, "")
	pv.BoolVarP(&f.lines, "line-mode", "l", false, "")
	pv.BoolVarP(&f.show.finish, "fineta", "I", false, "")
	pv.BoolP("no-splice", "C", false, "")
	pv.UintVarP(&f.width, "width", "w", 0, "")
	pv.BoolP("cursor", "c", false, "")
	pv.UintP("height", "H", 0, "")
	pv.StringVarP(&f.bufferSize, "buffer-size", "B", "0", "")
	for _, r := range refusedFlags {
		pv.BoolP(r.name, r.letter, false, "")
		pv.Lookup(r.name).Annotations = map[string][]string{insteadNote: {r.instead}}
	}
	pv.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = true
		flags.AddFlag(flag)
	})
}

// refusedFlags are the other flags of pv, up to its version 1.9.
var refusedFlags = []struct{ letter, name, instead string }{
	{"R", "remote", "use --rate-file to change the limit of a running copy"},
	{"P", "pidfile", "the shell's $! has the process ID, and --rate-file changes a running copy"},
	{"d", "watchfd", "use pv to watch another process"},
	{"F", "format", "choose the figures with -p, -t, -e, -r, -a and -b"},
	{"D", "delay-start", "use -W to wait for the first byte, or -i for fewer reports"},
	{"T", "buffer-percent", "leave it out; there is no standing buffer"},
	{"A", "last-written", "use tee to see the data"},
	{"0", "null", "use -l, with tr to turn the zero bytes into newlines and back"},
	{"u", "bar-style", "leave it out; -p has one style"},
	{"g", "gauge", "use -r for the rate"},
	{"m", "average-rate-window", "use -r for the last 3 s, or -a for the whole copy"},
	{"8", "bits", "leave it out; -L takes bits, as in 100Mbit, and the limit is shown in both"},
	{"k", "si", "write the unit instead, as in -L 10MB"},
	{"x", "extra-display", "use -f or -n, and pass their lines on"},
	{"v", "stats", "use -f, which ends with a summary"},
	{"E", "skip-errors", "use ddrescue or dd conv=noerror,sync to read a damaged disk"},
	{"Z", "error-skip-block", "use ddrescue or dd conv=noerror,sync to read a damaged disk"},
	{"o", "output", "redirect the output with > FILE"},
	{"X", "discard", "redirect the output with > /dev/null"},
	{"Y", "sync", "leave it out, and run sync afterwards; a file is written back as it goes"},
	{"K", "direct-io", "pipe the output into dd oflag=direct"},
	{"U", "store-and-forward", "copy to a file first, and then from that"},
}

// SetFlag is pflag's own way to set a flag, except that it explains the ones that are refused. A list keeps all its values,
// and for a flag with one of pv's letters the last wins. For any other, that would drop a limit or an address in silence.
func SetFlag(flags *pflag.FlagSet, flag *pflag.Flag, value string) error {
	if instead := flag.Annotations[insteadNote]; instead != nil {
		return fmt.Errorf("pv's -%s (--%s) is not supported: %s", flag.Shorthand, flag.Name, instead[0])
	}
	if flag.Changed && flag.Shorthand == "" && flag.NoOptDefVal == "" && flag.Value.Type() != "stringArray" {
		return fmt.Errorf("--%s is given twice, and only one can apply", flag.Name)
	}
	return flags.Set(flag.Name, value)
}

// AcceptPvNames makes pv's long name for the limit ours.
func AcceptPvNames(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "rate-limit" {
		return "rate"
	}
	return pflag.NormalizedName(name)
}

// parseInterval reads seconds, as pv does, or a time with its unit. As in pv, it is at least a tenth of a second.
func parseInterval(text string) (time.Duration, error) {
	tidy := strings.ToLower(strings.ReplaceAll(units.Tidy(text), " ", ""))
	if strings.Trim(tidy, "0123456789.") == "" {
		tidy += "s"
	}
	d, err := time.ParseDuration(tidy)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("--interval needs seconds, such as 0.5 or 60, but got %q", text)
	}
	return max(d, 100*time.Millisecond), nil
}
