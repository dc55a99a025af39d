package multiplexed

import (
	"context"
	"io"
	"net"
	"net/http"

	"github.com/quic-go/quic-go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/throttlehttp"
)

func pay(ctx context.Context, lim throttle.Limiter, m any) error {
	return status.FromContextError(throttle.WaitN(ctx, lim, proto.Size(m.(proto.Message)))).Err()
}

type limitedStream struct {
	grpc.ServerStream
	read, write throttle.Limiter
}

func (s limitedStream) SendMsg(m any) error {
	if err := pay(s.Context(), s.write, m); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

func (s limitedStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return pay(s.Context(), s.read, m)
}

func limitStreams(read, write throttle.Limiter) grpc.ServerOption {
	return grpc.StreamInterceptor(func(srv any, s grpc.ServerStream, _ *grpc.StreamServerInfo, h grpc.StreamHandler) error {
		return h(srv, limitedStream{s, read, write})
	})
}

func limitUploads(server *http.Server, limits func(*http.Request) (read, write throttle.Limiter)) {
	server.Handler = throttlehttp.NewHandler(server.Handler, limits)
	server.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 * throttle.KiB}
}

func limitDownloads(base *http.Transport, limits func(*http.Request) (read, write throttle.Limiter)) *http.Client {
	base.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 256 * throttle.KiB} // for about 200 kB/s
	return &http.Client{Transport: throttlehttp.NewTransport(base, limits)}
}

func limitQUIC(stream *quic.Stream, read, write throttle.Limiter) io.ReadWriteCloser {
	limited := throttle.NewReadWriter(stream, read, write)
	return limited
}

// A streamConn is a QUIC stream as tunnels present it to code that wants a net.Conn.
type streamConn struct {
	*quic.Stream
	conn *quic.Conn
}

func (c streamConn) LocalAddr() net.Addr  { return c.conn.LocalAddr() }
func (c streamConn) RemoteAddr() net.Addr { return c.conn.RemoteAddr() }
