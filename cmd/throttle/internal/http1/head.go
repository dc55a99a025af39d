// Package http1 reads as much of HTTP/1 as a proxy needs to pass a message on unchanged: where its head and its body end.
// It keeps the bytes as they were sent, which net/http does not. RFC 9112 has the syntax.
package http1

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxHead is the size of the largest head, and of the longest line in a chunked body.
const maxHead = 1 << 20

var (
	// ErrTooLarge is the error for a head that exceeds maxHead.
	ErrTooLarge = errors.New("the head of the message is larger than 1 MiB")
	// ErrNotHTTP is the error for a response that has no status line.
	ErrNotHTTP = errors.New("the response is not HTTP")
)

// A Head is the lines of a message before its body, each with its line ending: the start line, the fields, and the
// empty line.
type Head []string

// readLine returns a line with its ending, and takes its length from room.
func readLine(in *bufio.Reader, room *int) (string, error) {
	var line []byte
	for {
		part, err := in.ReadSlice('\n')
		line = append(line, part...)
		if *room -= len(part); *room < 0 {
			return "", ErrTooLarge
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return string(line), err
		}
	}
}

// content returns a line without its ending.
func content(line string) string { return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r") }

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// readHead reads a head, and skips empty lines before it. It gives the start line to check before it waits for the rest,
// so that a peer which speaks another protocol is refused at once. It returns io.EOF only if no head began.
func readHead(in *bufio.Reader, check func(start string) error) (h Head, err error) {
	for room := maxHead; ; {
		line, err := readLine(in, &room)
		switch {
		case err != nil && h == nil && line == "":
			return nil, err
		case err != nil:
			return nil, unexpected(err)
		case h != nil && content(line) == "":
			return append(h, line), nil
		case content(line) == "":
			continue
		case h == nil:
			if err := check(content(line)); err != nil {
				return nil, err
			}
		}
		h = append(h, line)
	}
}

func (h Head) String() string { return strings.Join(h, "") }

// field returns the value of line, if that is a field with the given name.
func field(line, name string) (value string, ok bool) {
	key, value, _ := strings.Cut(content(line), ":")
	return strings.Trim(value, " \t"), strings.EqualFold(key, name)
}

// Values returns the value of each field that has the given name.
func (h Head) Values(name string) (values []string) {
	for _, line := range h[1:] {
		if value, ok := field(line, name); ok {
			values = append(values, value)
		}
	}
	return values
}

// list returns the elements of a field whose values are separated by commas, in lower case.
func (h Head) list(name string) (elements []string) {
	for _, value := range h.Values(name) {
		for element := range strings.SplitSeq(strings.ToLower(value), ",") {
			elements = append(elements, strings.Trim(element, " \t"))
		}
	}
	return elements
}

func (h Head) without(name string) Head {
	return slices.DeleteFunc(slices.Clone(h), func(line string) bool {
		_, ok := field(line, name)
		return ok
	})
}

func (h Head) with(name, value string) Head {
	return slices.Insert(slices.Clone(h), len(h)-1, name+": "+value+"\r\n")
}

// closing returns h as the head of the last message on its connection. The other options of Connection stay, since they
// name fields that are passed on too.
func (h Head) closing() Head {
	options := h.list("Connection")
	if slices.Contains(options, "close") {
		return h
	}
	options = slices.DeleteFunc(options, func(option string) bool { return option == "keep-alive" })
	// One field with close first, because some programs look only at the start of the first.
	return h.without("Connection").with("Connection", strings.Join(append([]string{"close"}, options...), ", "))
}

// A Response is the head of a response.
type Response struct {
	Head
	Status int
}

// ReadResponse reads the head of a response. It leaves the fields for the client to judge.
func ReadResponse(in *bufio.Reader) (r Response, err error) {
	r.Head, err = readHead(in, func(start string) error {
		var version string
		if _, err := fmt.Sscanf(start, "HTTP/%s %3d", &version, &r.Status); err != nil {
			return fmt.Errorf("%w: it starts with %.40q", ErrNotHTTP, start)
		}
		return nil
	})
	return r, err
}

// IsInterim reports whether another response follows, as one does after 100 Continue.
func (r Response) IsInterim() bool { return r.Status/100 == 1 && r.Status != 101 }

// Last returns the response as the last one of its connection.
func (r Response) Last() string { return r.closing().String() }
