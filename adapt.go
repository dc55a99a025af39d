package throttle

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// Adapt makes a Limiter of a *rate.Limiter from golang.org/x/time/rate, counting one token as one byte. The type
// parameters are inferred; they only spare this package the import. Use it where other code shares the rate.Limiter,
// and package bucket elsewhere, because x/time cannot give these guarantees:
//
//   - Live: SetLimit does not reach a caller that is already waiting, and there is no pause. A limit or burst of
//     zero is an error from Take.
//   - Interruptible: a wait ends at once, but those behind it keep their times, and only part of its tokens may
//     come back. A refund is dropped while others wait.
//   - The whole rate: a late timer is not made up for, so a burst below a few milliseconds of the rate falls short.
//   - Smooth: chunks do not shrink as the queue grows.
//
// Each wait also allocates. A nil *rate.Limiter limits nothing.
func Adapt[L ~float64, R reservation](lim rateLimiter[L, R]) Limiter {
	if v := reflect.ValueOf(lim); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return Chain()
	}
	a := &adapter[L, R]{lim: lim, made: time.Now()}
	a.Provider = facts.Outside(a)
	return a
}

// rateLimiter is the part of *rate.Limiter that the adapter uses.
type rateLimiter[L ~float64, R reservation] interface {
	Limit() L
	Burst() int
	TokensAt(time.Time) float64
	ReserveN(time.Time, int) R
}

// reservation is the part of *rate.Reservation that the adapter uses.
type reservation interface {
	OK() bool
	DelayFrom(time.Time) time.Duration
	Cancel()
}

type adapter[L ~float64, R reservation] struct {
	facts.Provider // of a limiter from outside, since other code may use the rate.Limiter too

	lim    rateLimiter[L, R]
	made   time.Time
	memory callsize.Memory

	mu     sync.Mutex // also keeps a reservation from coming between a refund and its check
	owed   int64      // charged, but not yet reserved
	paidAt time.Time  // when the charges reserved so far are paid
}

func (a *adapter[L, R]) unlimited() bool { return float64(a.lim.Limit()) >= math.MaxFloat64 }

func (a *adapter[L, R]) Walk(visit func(facts.Member) bool) bool { return visit(a) }
func (a *adapter[L, R]) Memory() *callsize.Memory                { return &a.memory }
func (a *adapter[L, R]) MadeBefore(t time.Time) bool             { return a.made.Before(t) }
func (a *adapter[L, R]) OnChange(func(facts.Change))             {}

func (a *adapter[L, R]) Rested(time.Duration) bool {
	_, more := a.reserveCharges(0)
	return a.unlimited() || !more && a.lim.TokensAt(time.Now()) >= float64(a.lim.Burst())
}

func (a *adapter[L, R]) Take(ctx context.Context, n int) (int, error) {
	n = max(n, 0)
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	for !a.unlimited() {
		if limit, burst := a.lim.Limit(), a.lim.Burst(); limit <= 0 || burst <= 0 {
			return 0, fmt.Errorf("throttle: a rate.Limiter with limit %v and burst %d grants nothing; "+
				"make both positive, or use rate.Inf", limit, burst)
		}
		if wait, more := a.reserveCharges(0); more || n == 0 {
			if err := clock.Sleep(ctx, wait); err != nil || !more {
				return 0, err
			}
			continue
		}
		state := a.State()
		size := int(min(int64(n), max(state.Chunk, min(int64(interrupt.CallerOf(ctx).Least), state.Most))))
		var room [1]R
		parts, wait, ok := a.reserve(room[:0], size)
		if !ok {
			cancelAll(parts)
			continue // the burst was lowered just now
		}
		if wait > 0 {
			if err := clock.Sleep(ctx, wait); err != nil {
				cancelAll(parts)
				return 0, err
			}
		}
		return size, nil
	}
	return n, nil
}

// cancelAll begins with the last, since x/time gives back only tokens that no later reservation depends on.
func cancelAll[R reservation](parts []R) {
	for _, r := range slices.Backward(parts) {
		r.Cancel()
	}
}

// reserve appends to parts the reservations for n bytes. x/time takes one burst at a time, and they follow each other
// with no other caller's in between.
func (a *adapter[L, R]) reserve(parts []R, n int) (_ []R, wait time.Duration, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, burst := time.Now(), max(1, a.lim.Burst())
	for ; n > 0; n -= burst {
		r := a.lim.ReserveN(now, min(n, burst))
		if !r.OK() {
			return parts, 0, false
		}
		parts, wait = append(parts, r), r.DelayFrom(now)
	}
	return parts, wait, true
}

// reserveCharges adds n to what is owed and hands it to x/time, which takes one burst at a time. To return quickly it
// may leave more for later. It also returns how long the part handed over takes to pay.
func (a *adapter[L, R]) reserveCharges(n int) (wait time.Duration, more bool) {
	const maxBursts = 1024
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.owed = amount.Sum(a.owed, int64(n))
	for i := 0; i < maxBursts && a.owed > 0; i++ {
		size := min(a.owed, int64(max(1, a.lim.Burst())))
		if r := a.lim.ReserveN(now, int(size)); r.OK() {
			a.owed -= size
			a.paidAt = now.Add(r.DelayFrom(now))
		}
	}
	return a.paidAt.Sub(now), a.owed > 0
}

func (a *adapter[L, R]) Charge(n int) {
	if n > 0 && !a.unlimited() && a.lim.Limit() > 0 {
		a.reserveCharges(n)
	}
}

func (a *adapter[L, R]) Refund(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Waiters keep their times, so a refund behind them would let the next caller go together with the last.
	// x/time rounds a wait down to whole nanoseconds, so a balance that is short by less means that nobody waits.
	if now := time.Now(); n > 0 && a.lim.TokensAt(now.Add(time.Nanosecond)) >= 0 {
		a.lim.ReserveN(now, -n) // x/time adds the tokens, and cuts them to the burst at their next use
	}
}

func (a *adapter[L, R]) Chunk() int {
	if a.unlimited() {
		return callsize.MaxChunk
	}
	return int(callsize.Chunk(int64(min(float64(a.lim.Limit()), 1<<62)), int64(a.lim.Burst())))
}

func (a *adapter[L, R]) State() facts.State {
	rate := int64(facts.Unlimited)
	if limit := float64(a.lim.Limit()); limit < facts.Unlimited {
		rate = max(1, int64(limit))
	}
	return facts.State{
		Rate: rate, CallerRate: rate, Chunk: int64(a.Chunk()), Most: rate,
		SaveTime: amount.Of(int64(a.lim.Burst())).Time(rate),
		Blocked:  true, Opaque: true,
	}
}
