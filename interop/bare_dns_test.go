package interop

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/throttle/throttle/internal/test/testkit"
)

// The names end in a dot, so that the machine's search domains play no part.
const (
	knownName   = "known.test."
	longName    = "long.test." // its answer over UDP is marked as truncated
	unknownName = "unknown.test."
)

var dnsUses = []use{
	{"resolver/over UDP", lookUp(knownName)},
	{"resolver/no such name", lookUp(unknownName)},
	{"resolver/falls back to TCP", lookUp(longName)},
}

func lookUp(name string) func(*trial) cost {
	return func(t *trial) cost {
		var mock dnsMock
		packets, ln := listenPacket(t, "udp"), testkit.Listen(t)
		go mock.serveUDP(packets)
		go mock.serveTCP(ln)
		addresses := map[string]string{"udp": packets.LocalAddr().String(), "tcp": ln.Addr().String()}
		// The address that the resolver asks for is the machine's name server, which a test must not reach.
		dialMock := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addresses[network])
		}
		resolver := net.Resolver{PreferGo: true, Dial: t.dialer(dialMock)}

		records, err := resolver.LookupTXT(testkit.For(t, patience), name)
		var dnsErr *net.DNSError
		notFound := errors.As(err, &dnsErr) && dnsErr.IsNotFound
		t.note("records", fmt.Sprint(records))
		t.note("lookup", fmt.Sprintf("failed %t, not found %t", err != nil, notFound))

		mock.mu.Lock()
		defer mock.mu.Unlock()
		t.note("the server saw", fmt.Sprint(mock.queries))
		return exactly(mock.bytes)
	}
}

// A dnsMock is a name server that records its queries, and counts the bytes of both directions.
type dnsMock struct {
	mu      sync.Mutex
	queries []string
	bytes   int
}

func (m *dnsMock) serveUDP(c net.PacketConn) {
	for p := make([]byte, 1500); ; {
		n, from, err := c.ReadFrom(p)
		if err != nil {
			return
		}
		answer := m.answer("udp", p[:n])
		if answer == nil {
			answer = []byte{0, 0} // a client that uses TCP's framing fails on this at once, and does not time out
		}
		_, _ = c.WriteTo(answer, from)
	}
}

func (m *dnsMock) serveTCP(ln net.Listener) {
	for {
		c, err := ln.Accept()
		if err != nil {
			return
		}
		var size uint16
		if binary.Read(c, binary.BigEndian, &size) == nil {
			query, _ := io.ReadAll(io.LimitReader(c, int64(size)))
			answer := m.answer("tcp", query)
			_, _ = c.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
		}
		_ = c.Close()
	}
}

// answer returns nil if the query is malformed.
func (m *dnsMock) answer(network string, query []byte) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	var msg dnsmessage.Message
	if msg.Unpack(query) != nil || len(msg.Questions) != 1 {
		m.queries = append(m.queries, network+" malformed")
		return nil
	}
	question := msg.Questions[0]
	m.queries = append(m.queries, network+" "+question.Name.String())
	msg.Response, msg.RecursionAvailable, msg.Additionals = true, true, nil
	switch name := question.Name.String(); {
	case name == unknownName:
		msg.RCode = dnsmessage.RCodeNameError
	case name == longName && network == "udp":
		msg.Truncated = true
	default:
		msg.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.TXTResource{TXT: []string{"sent over " + network}},
		}}
	}
	answer := testkit.Must(msg.Pack())
	m.bytes += len(query) + len(answer)
	if network == "tcp" {
		m.bytes += 4 // each of the two messages has a length before it
	}
	return answer
}
