package throttle

import "context"

// An Option changes how a wrapper is made.
type Option func(*settings)

type settings struct {
	Context             context.Context
	MinChunk, Alignment int
	Shaping             bool
}

func newSettings(opts []Option) settings {
	s := settings{Context: context.Background()}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithContext makes a wrapper's waits, and all its later reads and writes, fail with the error of ctx once that has
// ended. It does not interrupt a call that is blocked inside the wrapped stream; Close does, where the stream allows.
func WithContext(ctx context.Context) Option {
	return func(s *settings) {
		if ctx != nil {
			s.Context = ctx
		}
	}
}

// WithMinChunk makes each call to the wrapped stream at least n bytes long, where the caller has that many. Only a
// write that would otherwise miss its deadline sends less. With n <= 0 it does nothing.
//
// A wrapper finds by itself that calls cost time. Use this where they cost something else, such as a fee or a header.
func WithMinChunk(n int) Option { return func(s *settings) { s.MinChunk = max(n, 0) } }

// WithAlignment makes every call to the wrapped stream a multiple of n bytes long, except the last for a buffer, so
// that each starts at an aligned offset of that buffer. Direct I/O needs this. On Linux a wrapper finds by itself that
// an *os.File has O_DIRECT, and uses 4,096, if that is its own stream or the other end of an io.Copy that it makes.
// So give this option to a reader whose bytes reach such a file by io.CopyN. With n <= 0 it does nothing.
func WithAlignment(n int) Option { return func(s *settings) { s.Alignment = max(n, 0) } }
