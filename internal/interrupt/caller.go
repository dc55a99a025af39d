package interrupt

import "context"

// A Caller describes the stream for which a limiter is asked. It travels in the context, so that it also passes through
// a user's limiter that wraps one of ours. The zero value is a direct caller, which keeps its place in line.
type Caller struct {
	// Least is how much of a request to grant in one turn, as far as that is within a second of the rate.
	Least int32
	// Credit is positive if the stream has sent so little that it may go ahead of others. The highest goes first.
	Credit int32
	// PayLater asks for Least as soon as one chunk is there, with the rest as a debt.
	PayLater bool
}

type callerKey struct{}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == (callerKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// CallerOf returns the caller of ctx, which is the zero value unless that is a wrapper.
func CallerOf(ctx context.Context) Caller {
	switch c := ctx.Value(callerKey{}).(type) {
	case *Context:
		return Caller{Least: c.canceler.least, Credit: c.canceler.credit.Load()}
	case payingLater:
		caller := CallerOf(c.Context)
		caller.PayLater = true
		return caller
	case Caller:
		return c
	}
	return Caller{}
}

// WithCaller returns ctx with another caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// PayingLater returns ctx with PayLater set. It allocates nothing for the context of a wrapper.
func PayingLater(ctx context.Context) context.Context {
	if c := own(ctx); c != nil {
		return payingLater{c}
	}
	caller := CallerOf(ctx)
	caller.PayLater = true
	return WithCaller(ctx, caller)
}

type payingLater struct{ *Context }

func (p payingLater) Value(key any) any {
	if key == (callerKey{}) {
		return p
	}
	return p.Context.Value(key)
}

// own returns the Context that ctx is, or nil.
func own(ctx context.Context) *Context {
	switch c := ctx.(type) {
	case *Context:
		return c
	case payingLater:
		return c.Context
	}
	return nil
}
