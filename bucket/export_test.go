package bucket

import "weak"

// Freed returns a function that reports whether the queue of l has been collected.
func Freed(l *Limiter) func() bool {
	q := weak.Make(l.q)
	return func() bool { return q.Value() == nil }
}
