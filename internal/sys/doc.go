// Package sys is all that streams ask of the kernel, and what they have to know of files and sockets for that:
//
//   - A [Shaper] sets socket options and starts writeback, so that the kernel keeps a limit too.
//   - A [Source] and a [Sink] are the two ends between which the kernel can move bytes by itself.
//   - A [Meter] reads the kernel's measurements of a TCP connection.
package sys
