// Package throttle limits the bandwidth of any io.Reader, io.Writer or net.Conn.
//
// Make a [Limiter], usually with package bucket, and wrap the stream with [NewReader], [NewWriter],
// [NewReadWriter] or [NewConn], or every connection of a server or client with [NewListener] or [NewDialFunc].
// Streams that are given the same limiter share its rate, and [Chain] puts one stream under several limits.
//
// A write is paid for first and then passed on. A read is made first and paid for before it returns, so a source with
// nothing to say holds no budget. In return the source can run one read ahead for each stream, and what was read just
// before the rate drops is paid for at the new rate.
//
// Each call to the wrapped stream moves one chunk, about 10 ms of the rate. At a low rate it still moves enough that
// headers add little, and where each call has a long latency, calls grow until the stream gets its rate. A stream that
// sends little goes ahead of those that send much.
//
// A context, a deadline or Close ends a wait at once. The call then returns the true byte count with the context's
// error, os.ErrDeadlineExceeded or net.ErrClosed.
package throttle
