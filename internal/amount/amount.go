// Package amount is exact arithmetic on bytes, rates and time. A whole rate times a whole number of nanoseconds is a
// whole number of billionths of a byte, so nothing is rounded and nothing drifts. Results saturate and never wrap.
package amount

import (
	"math"
	"math/bits"
	"time"
)

const billion = uint64(time.Second)

// An Amount is a signed number of bytes with a fraction. The zero value is no bytes.
type Amount struct {
	whole int64  // rounded down
	frac  uint64 // billionths on top of whole
}

// Of returns n bytes.
func Of(n int64) Amount { return Amount{whole: n} }

// Over returns what rate bytes a second come to in d. It is zero unless both are positive.
func Over(rate int64, d time.Duration) Amount {
	if rate <= 0 || d <= 0 {
		return Amount{}
	}
	hi, lo := bits.Mul64(uint64(rate), uint64(d))
	if hi >= billion/2 {
		return Of(math.MaxInt64)
	}
	whole, frac := bits.Div64(hi, lo, billion)
	return Amount{int64(whole), frac}
}

// Floor returns a, rounded down.
func (a Amount) Floor() int64 { return a.whole }

// Below returns the largest whole number that is less than a.
func (a Amount) Below() int64 { return a.Sub(Amount{frac: 1}).whole }

// Less reports whether a < b.
func (a Amount) Less(b Amount) bool {
	return a.whole < b.whole || a.whole == b.whole && a.frac < b.frac
}

// Add returns a + b.
func (a Amount) Add(b Amount) Amount {
	sum := Amount{Sum(a.whole, b.whole), a.frac + b.frac}
	if sum.frac >= billion {
		sum = Amount{Sum(sum.whole, 1), sum.frac - billion}
	}
	return sum
}

// Sub returns a - b.
func (a Amount) Sub(b Amount) Amount {
	if b.frac == 0 {
		return a.Add(Of(-b.whole))
	}
	return a.Add(Amount{-b.whole - 1, billion - b.frac})
}

// Time returns how long a takes at a positive rate, rounded up. It is zero unless a is positive.
func (a Amount) Time(rate int64) time.Duration {
	if a.whole < 0 {
		return 0
	}
	hi, lo := bits.Mul64(uint64(a.whole), billion)
	lo, carry := bits.Add64(lo, a.frac+uint64(rate)-1, 0)
	hi += carry
	if hi >= uint64(rate) {
		return math.MaxInt64
	}
	ns, _ := bits.Div64(hi, lo, uint64(rate))
	return time.Duration(min(ns, math.MaxInt64))
}

// Min returns the smaller of a and b.
func Min(a, b Amount) Amount {
	if b.Less(a) {
		return b
	}
	return a
}

// Max returns the larger of a and b.
func Max(a, b Amount) Amount {
	if a.Less(b) {
		return b
	}
	return a
}

// Fill returns a + b, but does not raise a above ceiling. An a that is already above it stays as it is.
func (a Amount) Fill(b, ceiling Amount) Amount { return Max(a, Min(a.Add(b), ceiling)) }

// Sum returns a + b, held within ±MaxInt64 so that it can be negated.
func Sum(a, b int64) int64 {
	switch {
	case b > 0 && a > math.MaxInt64-b:
		return math.MaxInt64
	case b < 0 && a < -math.MaxInt64-b:
		return -math.MaxInt64
	}
	return a + b
}
