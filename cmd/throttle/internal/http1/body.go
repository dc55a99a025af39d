package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
)

var (
	chunkLine = regexp.MustCompile(`^([0-9A-Fa-f]+)[ \t]*(?:;[^\x00\r\n]*)?\r\n$`)

	errBadChunk = errors.New("the request's chunked body is malformed")
)

// A Body reads the body of one request as it was sent, with the sizes of its chunks and its trailer, and no byte after it.
// If the client ends early, Read returns io.ErrUnexpectedEOF.
type Body struct {
	in      *bufio.Reader
	framing string // read and checked, and still to be returned
	data    int64  // the bytes that follow it before the next framing
	// next reads the next framing, and is nil when there is no more.
	next func() error
}

// Body returns the body that follows r in in.
func (r Request) Body(in *bufio.Reader) *Body {
	b := &Body{in: in, data: max(0, r.length)}
	if r.length == chunked {
		b.next = b.startChunk
	}
	return b
}

// Done reports whether Read has returned the whole body.
func (b *Body) Done() bool { return b.framing == "" && b.data == 0 && b.next == nil }

// Read waits only for its first byte. It then adds what has arrived, so that a line of framing needs no packet of its own.
func (b *Body) Read(p []byte) (n int, err error) {
	for err == nil && n < len(p) && !b.Done() {
		switch {
		case b.framing != "":
			copied := copy(p[n:], b.framing)
			b.framing, n = b.framing[copied:], n+copied
		case n > 0 && !b.hasArrived():
			return n, nil
		case b.data > 0:
			var read int
			read, err = b.in.Read(p[n:][:min(int64(len(p)-n), b.data)])
			b.data, n = b.data-int64(read), n+read
		default:
			err = b.next()
		}
	}
	if n == 0 && b.Done() {
		return 0, io.EOF
	}
	return n, unexpected(err)
}

// hasArrived reports whether the next byte of data, or the next line of framing, can be read without waiting.
func (b *Body) hasArrived() bool {
	buffered, _ := b.in.Peek(b.in.Buffered())
	return b.data > 0 && len(buffered) > 0 || bytes.IndexByte(buffered, '\n') >= 0
}

func (b *Body) line() (string, error) {
	room := maxHead
	return readLine(b.in, &room)
}

func (b *Body) startChunk() error {
	line, err := b.line()
	if err != nil {
		return err
	}
	parts := chunkLine.FindStringSubmatch(line)
	if parts == nil {
		return errBadChunk
	}
	size, err := strconv.ParseInt(parts[1], 16, 64)
	if err != nil {
		return errBadChunk
	}
	b.framing, b.data, b.next = line, size, b.endChunk
	if size == 0 {
		b.next = b.trailerLine
	}
	return nil
}

func (b *Body) endChunk() error {
	line, err := b.line()
	if err != nil {
		return err
	}
	if line != "\r\n" {
		return errBadChunk
	}
	b.framing, b.next = line, b.startChunk
	return nil
}

func (b *Body) trailerLine() error {
	line, err := b.line()
	switch {
	case err != nil:
		return err
	case content(line) == "":
		b.next = nil
	case !fieldLine.MatchString(content(line)):
		return errBadChunk
	}
	b.framing = line
	return nil
}
