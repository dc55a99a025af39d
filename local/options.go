package local

import (
	"fmt"
	"strings"
)

const (
	maxWeight = 1_000_000
	maxName   = 64
)

// An Option changes how [Open] makes a member.
type Option func(*member) error

// WithWeight gives the member a weight from 1 to 1,000,000, in place of 1.
func WithWeight(w int) Option {
	return func(m *member) error {
		if w < 1 || w > maxWeight {
			return fmt.Errorf("weight %d is out of range; give 1 to %d, and 1 for equal shares", w, maxWeight)
		}
		m.weight = int64(w)
		return nil
	}
}

// WithName gives the member a name for [Limiter.Inspect], in place of that of the program. The first 64 bytes are kept.
func WithName(name string) Option {
	return func(m *member) error {
		m.name = name
		if len(name) > maxName {
			m.name = strings.ToValidUTF8(name[:maxName], "")
		}
		return nil
	}
}
