package multiplexed

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

var payload = &pb.Payload{Body: testkit.Data(8 * throttle.KiB)}

type service struct {
	pb.UnimplementedTestServiceServer
}

func (service) EmptyCall(context.Context, *pb.Empty) (*pb.Empty, error) { return &pb.Empty{}, nil }

func (service) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, s pb.TestService_StreamingOutputCallServer) error {
	return repeat(func() error { return s.Send(&pb.StreamingOutputCallResponse{Payload: payload}) })
}

func (service) StreamingInputCall(s pb.TestService_StreamingInputCallServer) error {
	return repeat(func() error { _, err := s.Recv(); return err })
}

func repeat(step func() error) error {
	for {
		if err := step(); err != nil {
			return err
		}
	}
}

// serveGRPC starts a server that pings after a second of silence, and hangs up if the answer takes another.
func serveGRPC(t *testing.T, ln net.Listener, opts ...grpc.ServerOption) pb.TestServiceClient {
	pings := grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Second, Timeout: time.Second})
	server := grpc.NewServer(append(opts, pings)...)
	pb.RegisterTestServiceServer(server, service{})
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	conn := testkit.Must(grpc.NewClient(ln.Addr().String(), plain, grpc.WithNoProxy()))
	t.Cleanup(func() { _ = conn.Close() })
	return pb.NewTestServiceClient(conn)
}

// download starts an endless stream, and returns a channel for the error that ends it.
func download(t *testing.T, client pb.TestServiceClient) <-chan error {
	s := testkit.Must(client.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{}))
	ended := make(chan error, 1)
	go func() { ended <- repeat(func() error { _, err := s.Recv(); return err }) }()
	return ended
}

func TestGRPCCallsAreQuickBesideALimitedStream(t *testing.T) {
	t.Parallel()
	t.Run("download", func(t *testing.T) {
		t.Parallel()
		lim := bucket.MustNew(rate)
		client := serveGRPC(t, testkit.Listen(t), limitStreams(nil, lim))
		download(t, client)
		wantQuickBesideBulk(t, lim, func() { testkit.Must(client.EmptyCall(t.Context(), &pb.Empty{})) })
	})
	t.Run("upload", func(t *testing.T) {
		t.Parallel()
		lim := bucket.MustNew(rate)
		client := serveGRPC(t, testkit.Listen(t), limitStreams(lim, nil))
		s := testkit.Must(client.StreamingInputCall(t.Context()))
		go func() { _ = repeat(func() error { return s.Send(&pb.StreamingInputCallRequest{Payload: payload}) }) }()
		wantQuickBesideBulk(t, lim, func() { testkit.Must(client.EmptyCall(t.Context(), &pb.Empty{})) })
	})
}

// At this rate the data ahead of a ping takes far longer than the ping may.
func TestGRPCKeepAliveSurvivesTheInterceptorButNotTheListener(t *testing.T) {
	t.Parallel()
	const slow = 4 * throttle.KB
	inner, outer := bucket.MustNew(slow), bucket.MustNew(slow)
	intercepted := download(t, serveGRPC(t, testkit.Listen(t), limitStreams(nil, inner)))
	ln := throttle.NewListener(testkit.Listen(t), func(net.Conn) (_, _ throttle.Limiter) { return nil, outer })
	select {
	case err := <-download(t, serveGRPC(t, ln)):
		t.Log("at the listener:", err)
	case <-time.After(20 * time.Second):
		t.Fatal("the ping was answered behind a limit at the listener")
	}
	select {
	case err := <-intercepted:
		t.Fatal("the stream ended:", err)
	case <-time.After(300 * time.Millisecond):
	}
}
