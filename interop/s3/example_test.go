package s3

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/minio/minio-go/v7"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/throttlehttp"
)

func newMinio(endpoint string, opts minio.Options, down, up throttle.Limiter) (*minio.Client, error) {
	base, err := minio.DefaultTransport(opts.Secure)
	if err != nil {
		return nil, err
	}
	opts.Transport = throttlehttp.NewTransport(base, func(*http.Request) (read, write throttle.Limiter) {
		return down, up
	})
	return minio.New(endpoint, &opts)
}

// A sender is both an http.RoundTripper and an s3.HTTPClient.
type sender func(*http.Request) (*http.Response, error)

func (send sender) RoundTrip(r *http.Request) (*http.Response, error) { return send(r) }
func (send sender) Do(r *http.Request) (*http.Response, error)        { return send(r) }

func withLimits(down, up throttle.Limiter) func(*s3.Options) {
	return func(o *s3.Options) {
		limited := throttlehttp.NewTransport(sender(o.HTTPClient.Do), func(*http.Request) (read, write throttle.Limiter) {
			return down, up
		})
		o.HTTPClient = sender(limited.RoundTrip)
	}
}

func Example() {
	server := httptest.NewServer(&store{object: []byte("hello")})
	down := bucket.MustNew(5 * throttle.MB)
	data, err := awsClient{s3.New(awsOptions(server), withLimits(down, nil))}.get(context.Background())
	server.Close()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(data), down.Stats().Bytes)
	// Output: hello 5
}
