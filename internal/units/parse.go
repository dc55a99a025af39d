// Package units reads and writes sizes and rates as people type them.
package units

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxLen = 256
	// maxExponent keeps "1e999999999" quick. Beyond it, a number of maxLen digits is out of range whatever its unit.
	maxExponent = 2 * maxLen
)

// MaxText is the most bytes in a timetable or a rate file.
const MaxText = 64 << 10

var (
	// Digits may be grouped by underscores, or by spaces in threes. The groups are the digits, the exponent and the unit.
	numberPattern = regexp.MustCompile(`^\+? ?((?:\d{1,3}(?: \d{3})+\b|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+)([eE][+-]?\d+)? ?(.*)$`)
	// YAML and TOML also have whole numbers in other bases.
	radixPattern     = regexp.MustCompile(`^0(?:x[[:xdigit:]]+(?:_[[:xdigit:]]+)*|o[0-7]+(?:_[0-7]+)*|b[01]+(?:_[01]+)*)$`)
	slotPattern      = regexp.MustCompile(`(?i)\d:\d\d ?,|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b.*,|\bTZ ?=`)
	commaInNumber    = regexp.MustCompile(`(?:^|\d), ?\d`)
	groupedPattern   = regexp.MustCompile(`^\+? ?\d+(?:\.\d+\.|['’])\d`)
	thousandsPattern = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	prefixPattern    = regexp.MustCompile(`(?i)^(?:[kmgt]|p(?:[^es]|e[^r]|$))`)
	commentPattern   = regexp.MustCompile(`#[^\r\n]*`)
	twoValuesPattern = regexp.MustCompile(`(?i)[a-z] \d`)
	// A name is followed by a colon or an equals sign, as in YAML, JSON, TOML and shell scripts, or is a flag.
	namePattern = regexp.MustCompile(`(?i)^[{ "']*([a-z][\w .-]*?)["']? ?[:=](?:[^/]|$)|^(--?[a-z][a-z-]*)[ =\d]`)
	// Before a colon, these words start an up:down pair or a slot.
	keywordPattern    = regexp.MustCompile(`(?i)^(?:off|unlimited|paused?|tz)$|^(?:mon|tue|wed|thu|fri|sat|sun)|[ -]\d+$`)
	lineBetweenDigits = regexp.MustCompile(`(\d)[\pZ\s]*[\r\n][\pZ\s]*(\d)`)
	timePattern       = regexp.MustCompile(`(?i)^(.*?) ?(?:(?:/|\bper\b) ?(.*)|(ps))$`)
	unitPattern       = regexp.MustCompile(
		`(?i)^(?:(kilo|mega|giga|tera|peta|[kmgtp])|(kibi|mebi|gibi|tebi|pebi|[kmgtp]i))? ?(b|bits?|bytes?)?$`)
)

// Tidy returns s with single plain spaces between its words, and without invisible marks such as a byte order mark.
// A line break between digits becomes a semicolon, since a space would join them into one number.
func Tidy(s string) string {
	s = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, s)
	return strings.Join(strings.Fields(lineBetweenDigits.ReplaceAllString(s, "$1;$2")), " ")
}

// StripComments returns s without the text from each # to the end of its line.
func StripComments(s string) string { return commentPattern.ReplaceAllString(s, "") }

// CheckBareValue returns an error if tidy text has a name before its value, or quotes around it.
func CheckBareValue(s string) error {
	if m := namePattern.FindStringSubmatch(s); m != nil && !keywordPattern.MatchString(m[1]) {
		return fmt.Errorf("it starts with the name %.40q; write only the value", m[1]+m[2])
	}
	if strings.IndexAny(s, `"'“‘`) == 0 {
		return errors.New("it has quotes; leave them out")
	}
	return nil
}

// ParseRate returns the bytes a second that s stands for, or math.MaxInt64 for no limit.
func ParseRate(s string) (int64, error) {
	if len(s) <= maxLen && meansNoLimit(Tidy(s)) {
		return math.MaxInt64, nil
	}
	return quantity{name: "rate", per: "/s", ifZero: `write "off" for no limit`}.parse(s)
}

// meansNoLimit reports whether s is a word for it, or a zero with no unit. A zero with a point is not, because a script
// prints that for a rate which is too small for its format.
func meansNoLimit(s string) bool {
	value, unit, ok := cutNumber(s)
	return ok && value.Sign() == 0 && unit == "" && !strings.Contains(s, ".") || strings.EqualFold(s, "off") || strings.EqualFold(s, "unlimited")
}

// IsBare reports whether s is a number other than zero with no unit, and with no point that may be a separator.
func IsBare(s string) bool {
	if len(s) > maxLen {
		return false
	}
	value, unit, ok := cutNumber(s)
	return ok && value.Sign() != 0 && unit == "" && checkPoint(strings.Trim(s, "+ "), "") == nil
}

// cutNumber splits tidy text into the number that it starts with and the rest.
func cutNumber(s string) (value *big.Rat, unit string, ok bool) {
	if radixPattern.MatchString(s) {
		value, ok = new(big.Rat).SetString(s)
		return value, "", ok
	}
	m := numberPattern.FindStringSubmatch(s)
	if m == nil {
		return nil, "", false
	}
	digits := strings.NewReplacer(" ", "", "_", "").Replace(m[1])
	exponent, _ := strconv.Atoi(strings.TrimLeft(m[2], "eE")) // zero if there is none, and the nearest int if it overflows
	value, ok = new(big.Rat).SetString(fmt.Sprint(digits, "e", min(max(exponent, -maxExponent), maxExponent)))
	return value, m[3], ok
}

// ParseSize returns the positive number of bytes that s stands for.
func ParseSize(s string) (int64, error) {
	return quantity{name: "size", ifZero: "write at least 1"}.parse(s)
}

// ParseCount is ParseSize that also takes zero.
func ParseCount(s string) (int64, error) {
	return quantity{name: "size", ifZero: "write 0 or more", takesZero: true}.parse(s)
}

// A quantity is a size, or with per a rate.
type quantity struct {
	name, per, ifZero string
	takesZero         bool
}

func (q quantity) parse(s string) (int64, error) {
	if len(s) > maxLen {
		return 0, fmt.Errorf("%s %.20q... is too long: %d bytes, and the most is %d", q.name, s, len(s), maxLen)
	}
	n, err := q.bytes(Tidy(s))
	if err != nil {
		return 0, fmt.Errorf("%s %q: %w", q.name, s, err)
	}
	return n, nil
}

func (q quantity) bytes(s string) (int64, error) {
	if err := CheckBareValue(s); err != nil {
		return 0, err
	}
	value, unit, isNumber := cutNumber(s)
	switch {
	case s == "":
		return 0, fmt.Errorf("it is empty; write something like 10MB%s", q.per)
	case slotPattern.MatchString(s):
		return 0, fmt.Errorf("it looks like a timetable, and only one %s is taken here; write something like 10MB%s", q.name, q.per)
	case strings.Contains(s, ";"), isNumber && twoValuesPattern.MatchString(unit) && !timePattern.MatchString(unit):
		return 0, errors.New("it has more than one value; keep one")
	case commaInNumber.MatchString(s):
		return 0, errors.New("a comma may be a decimal mark or a separator; write 1.5 or 1_500")
	case groupedPattern.MatchString(s):
		return 0, errors.New("only underscores and spaces may group digits; write something like 1_000_000")
	case strings.Contains(s, ","):
		return 0, fmt.Errorf("it has a comma, and only one %s is taken here; write something like 10MB%s", q.name, q.per)
	case strings.HasPrefix(s, "-"), strings.HasPrefix(s, "−"):
		return 0, fmt.Errorf("it is negative; %s", q.ifZero)
	case !isNumber:
		return 0, fmt.Errorf("it is not a number; write something like 10MB%s", q.per)
	}
	number := strings.Trim(strings.TrimSuffix(s, unit), "+ ")
	scale, err := q.unit(number, unit)
	if err := cmp.Or(err, checkPoint(number, unit)); err != nil {
		return 0, err
	}
	value.Mul(value, scale)
	whole := new(big.Int).Quo(value.Num(), value.Denom())
	switch {
	case value.Sign() == 0 && q.takesZero:
	case value.Sign() == 0:
		return 0, fmt.Errorf("zero lets nothing through; %s", q.ifZero)
	case whole.Sign() == 0:
		return 0, fmt.Errorf("it is below 1 B%s, the least there can be", q.per)
	case !whole.IsInt64() || whole.Int64() == math.MaxInt64:
		return 0, fmt.Errorf("it is too large; the most is 9223PB%s", q.per)
	}
	return whole.Int64(), nil
}

// checkPoint returns an error if the point in a number may separate thousands, as it does in much of Europe. Nobody
// means thousandths of a byte. Before a prefix three decimals are common, but a last zero is needless.
func checkPoint(number, unit string) error {
	hasPrefix := prefixPattern.MatchString(unit)
	if !thousandsPattern.MatchString(number) || hasPrefix && !strings.HasSuffix(number, "0") {
		return nil
	}
	asDecimal, _, _ := strings.Cut(number, ".")
	if hasPrefix {
		asDecimal = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return fmt.Errorf("the point in %s may be a decimal mark or a separator; write %s or %s",
		number, asDecimal, strings.Replace(number, ".", "_", 1))
}

// unit returns the bytes in one of the unit that follows number.
func (q quantity) unit(number, text string) (*big.Rat, error) {
	size, per, err := q.cutTime(text)
	if err != nil {
		return nil, err
	}
	m := unitPattern.FindStringSubmatch(size)
	if m == nil || strings.EqualFold(per, "ps") && m[3] == "" {
		return nil, fmt.Errorf("unknown unit %q; use B, kB, MB, GB, KiB, MiB, GiB, kbit, Mbit or Gbit", text)
	}
	prefix, binary, base := m[1]+m[2], m[2] != "", m[3]

	isBits, certain := bitsOrBytes(prefix, binary, base, per)
	if !certain {
		if prefix != "" {
			prefix = strings.ToUpper(prefix[:1])
		}
		if binary {
			prefix += "i"
		}
		return nil, fmt.Errorf("bits or bytes? write %[1]s%[2]sB%[3]s or %[1]s%[2]sbit%[3]s", number, prefix, q.per)
	}
	step, scale := int64(1000), int64(1)
	if binary || base == "" {
		step = 1024
	}
	if prefix != "" {
		for range strings.Index("kmgtp", strings.ToLower(prefix)[:1]) + 1 {
			scale *= step
		}
	}
	if isBits {
		return big.NewRat(scale, 8), nil
	}
	return big.NewRat(scale, 1), nil
}

// cutTime splits a unit into its size and its "per second", which it returns as "", "/s", "ps" or "PS".
func (q quantity) cutTime(unit string) (size, per string, err error) {
	m := timePattern.FindStringSubmatch(unit)
	switch {
	case m == nil:
		return unit, "", nil
	case q.per == "":
		return "", "", fmt.Errorf("%q is a rate; leave out the time", unit)
	case m[3] == "PS":
		return m[1], "PS", nil
	case m[3] != "":
		return m[1], "ps", nil
	}
	switch strings.ToLower(m[2]) {
	case "s", "sec", "secs", "second", "seconds":
		return m[1], "/s", nil
	}
	return "", "", errors.New("only rates per second are understood; write something like 10MB/s")
}

// bitsOrBytes decides what the base of a unit counts. A lone b or B is trusted only where the writer evidently chose
// its case, or where all tools agree: rsync reads "Mb" as bytes, and tc reads "mbps" as bytes.
func bitsOrBytes(prefix string, binary bool, base, per string) (isBits, certain bool) {
	lower := prefix == strings.ToLower(prefix)
	switch {
	case base == "B":
		return false, per != "PS"
	case base != "b":
		return strings.HasPrefix(strings.ToLower(base), "bit"), true
	case binary:
		return false, lower
	case lower:
		return true, per == "ps" && (prefix == "" || prefix == "k")
	default:
		return true, per != ""
	}
}
