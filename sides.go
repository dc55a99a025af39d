package throttle

import "github.com/throttle/throttle/internal/stream"

// A wrapper of one of our wrappers needs to know what the inner one wraps. Only the exact types count, since a type
// that embeds one may override its methods.
func init() {
	stream.SidesOf = func(v any) (*stream.Reader, *stream.Writer) {
		switch t := v.(type) {
		case *ThrottledReader:
			return &t.in, nil
		case *ThrottledReadSeeker:
			return &t.in, nil
		case *ThrottledWriter:
			return nil, &t.out
		case *ThrottledReadWriter:
			return &t.in, &t.out
		case *ThrottledConn:
			return &t.rw.in, &t.rw.out
		}
		return nil, nil
	}
}
