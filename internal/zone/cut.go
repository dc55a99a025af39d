package zone

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/throttle/throttle/internal/units"
)

var (
	zonePattern = regexp.MustCompile(`(?i)(?:^|[ ;])TZ ?= ?([^ ;]*)`)
	wordPattern = regexp.MustCompile(`[a-z]+`)
)

// Cut takes a word such as "TZ=Europe/Berlin" out of tidy text, and returns its zone, or time.Local if there is none.
// Tests pass a load other than time.LoadLocation.
func Cut(s string, load func(string) (*time.Location, error)) (rest string, named *time.Location, err error) {
	found := zonePattern.FindAllStringSubmatch(s, 2)
	if len(found) == 0 {
		return s, time.Local, nil
	}
	if len(found) > 1 {
		return "", nil, errors.New("TZ= is given twice; name one zone")
	}
	name := found[0][1]
	titled := wordPattern.ReplaceAllStringFunc(strings.ToLower(name), func(w string) string { return strings.ToUpper(w[:1]) + w[1:] })
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		if named, err := load(spelling); err == nil && name != "" {
			return units.Tidy(zonePattern.ReplaceAllString(s, " ")), named, nil
		}
	}
	if _, err := load("America/New_York"); err != nil {
		return "", nil, fmt.Errorf("time zone %.80q: this system has no zone data; import time/tzdata, or install it", name)
	}
	return "", nil, fmt.Errorf("unknown time zone %.80q; spell it as the IANA database does, such as TZ=America/New_York or TZ=UTC", name)
}
