package throttle

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/throttle/throttle/internal/units"
)

// A Rate is a number of bytes a second, or of records where the caller counts records. Only positive rates are valid:
// zero never means "no limit", so a computed rate that rounds to zero cannot lift one.
//
// A *Rate is a flag.Value and a pflag.Value. From JSON, YAML or TOML it loads a number or a string, as [ParseRate]
// reads it, so a 0 there is [Unlimited]. The zero Rate is unset: it is saved as an empty string, and loads as unset.
// Loaders that store a number without asking its type, such as viper, need the recipes in docs/config.md.
type Rate int64

// Unlimited is the rate that limits nothing.
const Unlimited Rate = math.MaxInt64

// Sizes in bytes. They are untyped, so that 1.5 * throttle.MiB is a Rate or an int as needed.
const (
	KB  = 1000
	MB  = 1000 * KB
	GB  = 1000 * MB
	KiB = 1024
	MiB = 1024 * KiB
	GiB = 1024 * MiB
)

// ParseRate reads a rate as people write it, such as "10MiB/s", "1.5 GB/s", "100Mbit", "512k" or "1e7", and rounds it
// down to whole bytes a second.
//
// A bare number is bytes. A lone prefix is binary, as in Hadoop, pv and curl; before B or bit it is decimal, unless it
// has an i. "0", "off" and "unlimited" are [Unlimited]. White space and letter case matter only where they tell bits
// from bytes: "10mb/s" could be either, and is an error that offers both. So is a comma, which may be a decimal mark or
// a separator, a point that may be either, as in "500.000" or "1.500M", and any text longer than 256 bytes. "0.0" is an
// error too, since a script prints that for a rate which is too small for its format.
func ParseRate(s string) (Rate, error) {
	n, err := units.ParseRate(s)
	if err != nil {
		return 0, fmt.Errorf("throttle: %w", err)
	}
	return Rate(n), nil
}

// String returns the shortest exact form of r, such as "1.5MiB/s". [ParseRate] reads it back to the same valid rate.
func (r Rate) String() string {
	if r == Unlimited {
		return "unlimited"
	}
	return units.FormatSize(int64(r)) + "/s"
}

// Set parses s into r, as a flag.Value does. On error r is unchanged.
func (r *Rate) Set(s string) error {
	parsed, err := ParseRate(s)
	if err == nil {
		*r = parsed
	}
	return err
}

// Type returns "rate", which pflag shows in its help.
func (*Rate) Type() string { return "rate" }

// MarshalText returns the text of String, or no text if r is unset. A negative rate is an error.
func (r Rate) MarshalText() ([]byte, error) {
	switch {
	case r < 0:
		return nil, fmt.Errorf("throttle: rate %d is not positive; use throttle.Unlimited for no limit", int64(r))
	case r == 0:
		return []byte{}, nil
	}
	return []byte(r.String()), nil
}

// UnmarshalText parses text into r, as [ParseRate] does. No text at all makes r unset.
func (r *Rate) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*r = 0
		return nil
	}
	return r.Set(string(text))
}

// UnmarshalJSON reads a number or a string as UnmarshalText does. A null leaves r unchanged.
func (r *Rate) UnmarshalJSON(data []byte) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	if strings.HasPrefix(text, `"`) {
		if err := json.Unmarshal(data, &text); err != nil {
			return fmt.Errorf("throttle: rate: %w", err)
		}
	} else if _, decimals, _ := strings.Cut(text, "."); len(decimals) == 3 && !strings.ContainsAny(text, "eE") {
		text += "0" // in a number the point is a decimal mark, which a fourth decimal makes plain
	}
	return r.UnmarshalText([]byte(text))
}

// UnmarshalTOML reads a number or a string as UnmarshalText does. It is for github.com/BurntSushi/toml, which would
// otherwise round a number to six decimals, and so turn 1e-9 into 0, which is no limit.
func (r *Rate) UnmarshalTOML(value any) error {
	if number, ok := value.(float64); ok {
		return r.UnmarshalText(fmt.Appendf(nil, "%#.17g", number)) // with a point, so that 0.0 is refused
	}
	return r.UnmarshalText(fmt.Append(nil, value))
}
