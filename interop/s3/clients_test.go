package s3

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/feature/s3/manager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

const partSize = 5 * throttle.MiB // the least that either SDK accepts

var bucketName, key = "files", "object"

type client interface {
	// put uploads in parts if size is above partSize.
	put(ctx context.Context, file io.Reader, size int) error
	get(ctx context.Context) ([]byte, error)
}

// recipes makes the clients of docs/s3.md.
var recipes = map[string]func(server *httptest.Server, down, up throttle.Limiter) client{
	"aws": func(server *httptest.Server, down, up throttle.Limiter) client {
		return awsClient{s3.New(awsOptions(server), withLimits(down, up))}
	},
	"minio": func(server *httptest.Server, down, up throttle.Limiter) client {
		return minioClient{testkit.Must(newMinio(server.Listener.Addr().String(), minioOptions(server), down, up))}
	},
}

// awsOptions gives the endpoint, the region and the credentials, so that the SDK asks no other host for them.
func awsOptions(server *httptest.Server) s3.Options {
	return s3.Options{
		BaseEndpoint: &server.URL,
		UsePathStyle: true,
		Region:       "us-east-1",
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "secret"}, nil
		}),
		DefaultsMode: aws.DefaultsModeStandard,
		Retryer:      retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond),
		// The config package sets this by default, and s3.New does not.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported,
		HTTPClient: awshttp.NewBuildableClient().WithTransportOptions(func(tr *http.Transport) {
			tr.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		}),
	}
}

// minioOptions gives the region and the credentials, for the same reason as awsOptions.
func minioOptions(server *httptest.Server) minio.Options {
	return minio.Options{Region: "us-east-1", Creds: credentials.NewStaticV4("id", "secret", ""), Secure: server.TLS != nil}
}

type awsClient struct{ *s3.Client }

func (c awsClient) put(ctx context.Context, file io.Reader, _ int) error {
	in := &s3.PutObjectInput{Bucket: &bucketName, Key: &key, Body: file}
	_, err := manager.NewUploader(c.Client).Upload(ctx, in) //nolint:staticcheck // It is deprecated, but existing programs use it.
	return err
}

func (c awsClient) get(ctx context.Context) ([]byte, error) {
	out, err := c.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucketName, Key: &key})
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Body.Close() }()
	return io.ReadAll(out.Body)
}

type minioClient struct{ *minio.Client }

func (c minioClient) put(ctx context.Context, file io.Reader, size int) error {
	_, err := c.PutObject(ctx, bucketName, key, file, int64(size), minio.PutObjectOptions{PartSize: partSize})
	return err
}

func (c minioClient) get(ctx context.Context) ([]byte, error) {
	object, err := c.GetObject(ctx, bucketName, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = object.Close() }()
	return io.ReadAll(object)
}
