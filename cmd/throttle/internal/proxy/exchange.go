package proxy

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/throttle/throttle/cmd/throttle/internal/http1"
)

// An exchange is one plain request and its response. Both are marked as the last of their connection, and all but their
// heads is relayed as in a tunnel. What the client sends after its request is dropped unless the server has switched
// protocols, because it would be another request, with the proxy's password in it.
type exchange struct {
	request      http1.Request
	body         *http1.Body
	client       *bufio.Reader
	server       io.Reader
	programEnded *atomic.Bool

	answered chan struct{} // closed once the next two are set
	status   int           // of the final response, or zero if there is none
	inTime   bool          // the program was still there to see it
}

func (s *service) newExchange(request http1.Request, client *bufio.Reader, server io.Reader) *exchange {
	return &exchange{
		request: request, body: request.Body(client), client: client, server: server,
		programEnded: &s.programEnded, answered: make(chan struct{}),
	}
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

// fromClient returns all that the server is to get.
func (x *exchange) fromClient() io.Reader {
	return io.MultiReader(strings.NewReader(x.request.ForServer()), readFunc(x.awaitBody), readFunc(x.readBody), readFunc(x.readRest))
}

// awaitBody reads nothing. A client whose Expect was refused need not send its body, so its next bytes may be a request.
func (x *exchange) awaitBody([]byte) (int, error) {
	if !x.request.AwaitsContinue() {
		return 0, io.EOF
	}
	if _, err := x.client.Peek(1); err != nil {
		return 0, err
	}
	select {
	case <-x.answered:
		if x.status >= http.StatusMultipleChoices {
			return x.dropRest()
		}
	default:
	}
	return 0, io.EOF
}

func (x *exchange) readBody(p []byte) (int, error) {
	n, err := x.body.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF // the half-close is passed on, and the server sees for itself that the body is short
	}
	return n, err
}

// readRest reads what follows the request.
func (x *exchange) readRest(p []byte) (int, error) {
	if _, err := x.client.Peek(1); err != nil {
		return 0, err
	}
	if x.request.WantsUpgrade() && x.awaitStatus() == http.StatusSwitchingProtocols {
		return x.client.Read(p)
	}
	return x.dropRest()
}

// dropRest is a read that discards all until the client ends.
func (x *exchange) dropRest() (int, error) {
	if _, err := io.Copy(io.Discard, x.client); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

func (x *exchange) awaitStatus() int {
	<-x.answered
	return x.status
}

// copyResponse copies all that the client is to get.
func (x *exchange) copyResponse(out io.ReaderFrom) (total int64, err error) {
	send := func(from io.Reader) error {
		n, err := out.ReadFrom(from)
		total += n
		return err
	}
	in := bufio.NewReader(x.server)
	response, err := http1.ReadResponse(in)
	for err == nil && response.IsInterim() {
		if err = send(strings.NewReader(response.String())); err == nil {
			response, err = http1.ReadResponse(in)
		}
	}
	if err == nil {
		x.status, x.inTime = response.Status, !x.programEnded.Load()
	}
	close(x.answered)

	switched := x.status == http.StatusSwitchingProtocols
	if switched && !x.request.WantsUpgrade() {
		err = errors.New("the server switched protocols, which the request did not ask for")
	}
	switch {
	case errors.Is(err, http1.ErrNotHTTP) || errors.Is(err, http1.ErrTooLarge) || switched && err != nil:
		err = send(strings.NewReader(refusal(http.StatusBadGateway, err)))
		return total, err
	case errors.Is(err, io.EOF): // the server has closed without an answer, and the client sees just that
		return total, nil
	case err != nil:
		return total, err
	}
	head := response.Last()
	if switched {
		head = response.String()
	}
	buffered, _ := in.Peek(in.Buffered())
	if err = send(strings.NewReader(head + string(buffered))); err == nil {
		err = send(x.server) // not in, through which the kernel could neither splice nor be shaped
	}
	return total, err
}
