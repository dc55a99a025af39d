package units

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	commentPattern = regexp.MustCompile(`#[^\r\n]*`)
	// pointPattern finds each value of a timetable whose number has a point. The groups are the number and the next word.
	pointPattern     = regexp.MustCompile(`(?i)(?:^|[,;]|[^\d ] ) ?\+? ?(\d*\.\d*) ?([a-z]*)`)
	thousandsPattern = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	zeroPattern      = regexp.MustCompile(`^0+\.0*$|^\.0+$`)
	prefixPattern    = regexp.MustCompile(`(?i)^[kmgtp]`)
)

// StripComments returns s without the text from each # to the end of its line.
func StripComments(s string) string { return commentPattern.ReplaceAllString(s, "") }

// A Doubt is a number that is accepted, but may not mean what its writer thinks.
type Doubt struct {
	Reason string
	// Grave is set if the number is more likely to be misread than not.
	Grave bool
}

// FindDoubt returns the first grave doubt about a size, a rate or a timetable, or else the first of any kind.
func FindDoubt(s string) (doubt Doubt, found bool) {
	if len(s) > MaxText {
		return Doubt{}, false
	}
	for _, m := range pointPattern.FindAllStringSubmatch(Tidy(StripComments(s)), -1) {
		if d, ok := doubtAbout(m[1], strings.ToLower(m[2])); ok && (!found || d.Grave && !doubt.Grave) {
			doubt, found = d, true
		}
	}
	return doubt, found
}

func doubtAbout(number, word string) (Doubt, bool) {
	if zeroPattern.MatchString(number) {
		// A script that computes its rate gets this when the result is too small for its format.
		return Doubt{Reason: fmt.Sprintf(`%.20s means no limit; write "off" if that is meant, or "pause" to stop`, number)}, true
	}
	// Nobody means thousandths of a byte. Before a prefix three decimals are common, but a last zero is needless.
	hasPrefix := prefixPattern.MatchString(word) && word != "per"
	if !thousandsPattern.MatchString(number) || word == "e" || hasPrefix && !strings.HasSuffix(number, "0") {
		return Doubt{}, false
	}
	asDecimal, _, _ := strings.Cut(number, ".")
	if hasPrefix {
		asDecimal = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return Doubt{Grave: !hasPrefix, Reason: fmt.Sprintf("the point in %s may be a decimal mark or a separator; write %s or %s",
		number, asDecimal, strings.Replace(number, ".", "_", 1))}, true
}
