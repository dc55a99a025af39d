package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
)

// own keeps the embedded field unexported.
type own = facts.Own

// A Limiter is one member of a shared limit, made by [Open]. Give all the streams of a job the same one. It is safe for
// concurrent use. It holds no descriptor and no goroutine, and no timer from half a second after its last use. A nil or
// zero Limiter limits nothing, and any change to it is an error.
type Limiter struct {
	own
	q      *queue.Queue
	member member // guarded by q
}

// Open returns a member of the limit that is kept in the file at path. If there is no such file, it creates one that
// only this user can open. A file of another kind or of a newer version, or a damaged one, is an error and stays as it is.
//
// The rate is this member's configuration for all members together. Where the members in use differ, the lowest applies,
// and a rate given to [Limiter.SetRate] overrides them all. A member with [throttle.Unlimited] follows the others, and
// keeps their last rate when they have gone.
func Open(path string, rate throttle.Rate, opts ...Option) (*Limiter, error) {
	l := new(Limiter)
	m := &l.member
	m.configured, m.weight = rate, 1
	err := queue.CheckRate(rate)
	for _, opt := range append([]Option{WithName(programName())}, opts...) {
		if err == nil {
			err = opt(m)
		}
	}
	if err == nil {
		m.file, err = format.Open(path, 0o600, nil)
	}
	if err == nil {
		err = m.file.Use(func(f *file) {
			m.offer(f, false)
			m.synchronise(f)
		})
	}
	if err != nil {
		return nil, fmt.Errorf("local: %w", err)
	}
	m.alarm = clock.NewAlarm(func() { l.update(m.review) })
	l.q = queue.New(m, m.queueRate())
	l.own = facts.OwnedBy(l, l.q)
	return l, nil
}

func programName() string {
	if len(os.Args) == 0 {
		return ""
	}
	return filepath.Base(os.Args[0])
}

func (l *Limiter) queue() *queue.Queue {
	if l == nil {
		return nil
	}
	return l.q
}

// update calls change under the lock of the queue, and gives the queue the member's rate.
func (l *Limiter) update(change func(waiters int)) {
	l.q.Update(func(waiters int) throttle.Rate {
		change(waiters)
		return l.member.queueRate()
	})
}

// Take implements [throttle.Limiter]. It fails after Close, and while the file is damaged.
func (l *Limiter) Take(ctx context.Context, n int) (int, error) {
	for {
		granted, err := l.queue().Take(ctx, n)
		if granted > 0 || err != nil || l.queue() == nil {
			return granted, err
		}
		if failure := l.member.failure.Load(); failure != nil {
			return 0, fmt.Errorf("local: %w", *failure)
		}
		if n <= 0 {
			return 0, nil
		}
		// The member had failed, and has just recovered.
	}
}

// Charge implements [throttle.Limiter]. The member pays out of its own share.
func (l *Limiter) Charge(n int) { l.queue().Charge(n) }

// Refund implements [throttle.Limiter].
func (l *Limiter) Refund(n int) { l.queue().Refund(n) }

// Chunk implements [throttle.Limiter].
func (l *Limiter) Chunk() int { return l.queue().Chunk() }

// Stats returns the counters of this member alone.
func (l *Limiter) Stats() throttle.Stats { return l.queue().Stats() }

// Close gives what the member holds to the others, and ends waiting and future calls of Take with an error that wraps
// fs.ErrClosed. The file stays. A second call does nothing.
func (l *Limiter) Close() error {
	if l.queue() != nil {
		l.update(func(int) { l.member.close() })
	}
	return nil
}
