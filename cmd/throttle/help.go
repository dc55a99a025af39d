package main

import (
	"strings"

	"github.com/spf13/pflag"
)

// flagGroups orders the help of every mode. A flag that is in no group is listed last.
var flagGroups = []struct{ title, names string }{
	{"Where connections come from and go to", "listen to stdio"},
	{"The limit", "rate rate-file up down client nice burst period"},
	{"One total for several jobs", "share redis key cap weight fallback name"},
	{"A volume for each period", "quota-file quota used after-quota quota-counts"},
	{"Output", "quiet verbose size json"},
}

// describeFlags returns the help for the flags that are not hidden, by their purpose.
func describeFlags(flags *pflag.FlagSet) string {
	var sections []string
	listed := map[string]bool{}
	section := func(title string, names []string) {
		group := pflag.NewFlagSet("", pflag.ContinueOnError)
		group.SortFlags = false
		for _, name := range names {
			if flag := flags.Lookup(name); flag != nil && !listed[name] {
				group.AddFlag(flag)
				listed[name] = true
			}
		}
		if group.HasAvailableFlags() {
			sections = append(sections, title+":\n"+group.FlagUsagesWrapped(80))
		}
	}
	for _, g := range flagGroups {
		section(g.title, strings.Fields(g.names))
	}
	var all []string
	flags.VisitAll(func(flag *pflag.Flag) { all = append(all, flag.Name) })
	section("Other", all)
	// Newer versions of pflag print the values of a switch, which nobody needs to give.
	return strings.ReplaceAll(strings.Join(sections, "\n"), "[=true|false]", strings.Repeat(" ", 13))
}
