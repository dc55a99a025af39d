// Package throttle limits the bandwidth of any io.Reader, io.Writer or net.Conn.
//
// Make a [Limiter], usually with package bucket, and wrap the stream with [NewReader], [NewWriter],
// [NewReadWriter] or [NewConn], or every connection of a server or client with [NewListener] or [NewDialFunc].
// Streams that are given the same limiter share its rate, and [Chain] puts one stream under several limits.
//
// A write waits for a grant and then writes that much. A read takes at most one chunk, about 10 ms of the rate, from
// its source and pays for it before it returns, so a source with nothing to say holds no budget. In return the source
// can run one chunk ahead for each stream, and a chunk read just before the rate drops is paid for at the new rate.
//
// A context, a deadline or Close ends a wait at once. The call then returns the true byte count with the context's
// error, os.ErrDeadlineExceeded or net.ErrClosed.
package throttle
