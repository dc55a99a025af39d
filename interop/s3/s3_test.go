package s3

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/minio/minio-go/v7"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

const patience = time.Minute

var twoParts = testkit.Data(partSize + 100*throttle.KiB)

func eachRecipe(t *testing.T, test func(t *testing.T, connect func(h http.Handler, down, up throttle.Limiter) client)) {
	for name, recipe := range recipes {
		for _, scheme := range []string{"http", "https"} {
			t.Run(name+"/"+scheme, func(t *testing.T) {
				test(t, func(h http.Handler, down, up throttle.Limiter) client { return recipe(serve(t, scheme, h), down, up) })
			})
		}
	}
}

func refuseBothParts() map[int]int {
	return map[int]int{1: http.StatusServiceUnavailable, 2: http.StatusInternalServerError}
}

func TestRetriedPartsArriveWholeAndKeepTheRate(t *testing.T) {
	const rate = 25 * throttle.MiB
	eachRecipe(t, func(t *testing.T, connect func(h http.Handler, down, up throttle.Limiter) client) {
		// The bucket starts empty, so the store is never ahead of the rate. A slow machine only puts it further behind.
		start, up := time.Now(), bucket.MustNew(rate)
		var ahead atomic.Int64
		s := &store{refusals: refuseBothParts(), wire: func(received int64) {
			ahead.Store(max(ahead.Load(), received-int64(time.Since(start).Seconds()*rate)))
		}}
		if err := connect(s, nil, up).put(testkit.For(t, patience), bytes.NewReader(twoParts), len(twoParts)); err != nil {
			t.Fatal(err)
		}
		attempts, received := s.check(t, twoParts)
		t.Logf("%d bytes in %v", received, time.Since(start))
		if charged := up.Stats().Bytes; attempts != 4 || charged != received {
			t.Errorf("%d attempts brought %d bytes and were charged %d, want 4 attempts and equal counts", attempts, received, charged)
		}
		testkit.Within(t, "bytes ahead of the rate", ahead.Load(), 0, rate/20)
	})
}

func TestBothDirectionsKeepTheRate(t *testing.T) {
	const rate = throttle.MB
	data := testkit.Data(rate / 4)
	eachRecipe(t, func(t *testing.T, connect func(h http.Handler, down, up throttle.Limiter) client) {
		// Each bucket is made once the clock runs, so that it has saved nothing before.
		s, ctx := &store{}, testkit.For(t, patience)
		put := testkit.Timed(func() { testkit.OK(connect(s, nil, bucket.MustNew(rate)).put(ctx, bytes.NewReader(data), len(data))) })
		var got []byte
		get := testkit.Timed(func() { got = testkit.Must(connect(s, bucket.MustNew(rate), nil).get(ctx)) })
		if min(put, get) < time.Second/5 || !bytes.Equal(got, data) {
			t.Errorf("a quarter of a second of data went up in %v and down in %v, and %d of %d bytes came", put, get, len(got), len(data))
		}
	})
}

func gzipped(plain []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	testkit.Must(w.Write(plain))
	testkit.OK(w.Close())
	return packed.Bytes()
}

func TestAGzipObjectArrivesAsItIsStored(t *testing.T) {
	stored := gzipped(make([]byte, 100_000))
	eachRecipe(t, func(t *testing.T, connect func(h http.Handler, down, up throttle.Limiter) client) {
		down := bucket.MustNew(throttle.MB)
		got, err := connect(&store{object: stored, encoding: "gzip"}, down, nil).get(testkit.For(t, patience))
		if charged := down.Stats().Bytes; err != nil || !bytes.Equal(got, stored) || charged != int64(len(stored)) {
			t.Errorf("got %d bytes for a charge of %d, %v, want the %d that are stored", len(got), charged, err, len(stored))
		}
	})
}

func TestTheAWSRecipeKeepsTheSDKsRuleForRedirects(t *testing.T) {
	server := serve(t, "http", http.RedirectHandler("/elsewhere", http.StatusFound))
	_, err := recipes["aws"](server, bucket.MustNew(throttle.MB), nil).get(testkit.For(t, patience))
	var refused *awshttp.ResponseError
	if !errors.As(err, &refused) || refused.HTTPStatusCode() != http.StatusFound {
		t.Errorf("got %v, want the 302 as an error", err)
	}
}

func TestANilBaseMakesMinioDecompress(t *testing.T) {
	plain, down := make([]byte, 100_000), bucket.MustNew(throttle.MB)
	server := serve(t, "http", &store{object: gzipped(plain), encoding: "gzip"})
	opts := minioOptions(server)
	opts.Transport = throttlehttp.NewTransport(nil, func(*http.Request) (read, write throttle.Limiter) { return down, nil })
	c := minioClient{testkit.Must(minio.New(server.Listener.Addr().String(), &opts))}
	if got, err := c.get(testkit.For(t, patience)); err != nil || !bytes.Equal(got, plain) {
		t.Errorf("got %d bytes, %v, want the %d from before compression", len(got), err, len(plain))
	}
}

func TestAWrappedFileLimitsNeitherAPartNorItsRetry(t *testing.T) {
	for name, wrap := range map[string]func(*bytes.Reader, throttle.Limiter) io.Reader{
		"NewReader":     func(r *bytes.Reader, lim throttle.Limiter) io.Reader { return throttle.NewReader(r, lim) },
		"NewReadSeeker": func(r *bytes.Reader, lim throttle.Limiter) io.Reader { return throttle.NewReadSeeker(r, lim) },
	} {
		for sdk, recipe := range recipes {
			t.Run(sdk+"/"+name, func(t *testing.T) {
				up, charged := bucket.MustNew(100*throttle.MiB), make(chan int64, 1)
				s := &store{refusals: refuseBothParts(), onPart: sync.OnceFunc(func() { charged <- up.Stats().Bytes })}
				c := recipe(serve(t, "https", s), nil, nil)
				if err := c.put(testkit.For(t, patience), wrap(bytes.NewReader(twoParts), up), len(twoParts)); err != nil {
					t.Fatal(err)
				}
				// A part that has passed the limiter before its request begins has nothing left to slow it.
				if got := <-charged; got < partSize {
					t.Errorf("%d bytes had passed the limiter when the first part began, want all %d", got, partSize)
				}
				size := int64(len(twoParts))
				if _, received := s.check(t, twoParts); received < 2*size || up.Stats().Bytes != size {
					t.Errorf("%d bytes were sent and %d charged, want %d sent twice and charged once", received, up.Stats().Bytes, size)
				}
			})
		}
	}
}

func TestARecipeLimitsAPartWhileItIsSent(t *testing.T) {
	eachRecipe(t, func(t *testing.T, connect func(h http.Handler, down, up throttle.Limiter) client) {
		// A part would take 50 s at this rate, so the limit is lifted once the first one has begun.
		up, charged := bucket.MustNew(100*throttle.KiB), make(chan int64, 1)
		s := &store{onPart: sync.OnceFunc(func() {
			charged <- up.Stats().Bytes
			testkit.OK(up.SetRate(throttle.Unlimited))
		})}
		if err := connect(s, nil, up).put(testkit.For(t, patience), bytes.NewReader(twoParts), len(twoParts)); err != nil {
			t.Fatal(err)
		}
		if got := <-charged; got >= partSize/2 {
			t.Errorf("%d bytes had passed the limiter when the first part began, want few of its %d", got, partSize)
		}
		if got := up.Stats().Bytes; got < int64(len(twoParts)) {
			t.Errorf("%d bytes had passed the limiter at the end, want all %d", got, len(twoParts))
		}
	})
}

func TestAWSReadsAWrappedFileMoreThanOnceOverHTTP(t *testing.T) {
	data := testkit.Data(100_000)
	for scheme, reads := range map[string]int{"http": 2, "https": 1} {
		s, up := &store{}, bucket.MustNew(100*throttle.MiB)
		testkit.Must(s3.New(awsOptions(serve(t, scheme, s))).PutObject(testkit.For(t, patience), &s3.PutObjectInput{
			Bucket: &bucketName, Key: &key, Body: throttle.NewReadSeeker(bytes.NewReader(data), up),
		}))
		s.check(t, data)
		if got := up.Stats().Bytes; got != int64(reads*len(data)) {
			t.Errorf("%s: %d bytes were charged, want %d times %d", scheme, got, reads, len(data))
		}
	}
}

func TestAWSStandardModeReplacesALimitedDialer(t *testing.T) {
	for mode, kept := range map[aws.DefaultsMode]bool{aws.DefaultsModeLegacy: true, aws.DefaultsModeStandard: false} {
		down := bucket.MustNew(throttle.MB)
		opts := awsOptions(serve(t, "http", &store{object: []byte("hello")}))
		opts.DefaultsMode = mode
		opts.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(tr *http.Transport) {
			tr.DialContext = throttle.NewDialFunc(tr.DialContext, func(net.Conn) (read, write throttle.Limiter) { return down, nil })
		})
		testkit.Must(awsClient{s3.New(opts)}.get(testkit.For(t, patience)))
		if charged := down.Stats().Bytes; (charged > 0) != kept {
			t.Errorf("%s mode: %d bytes were charged, want a charge: %t", mode, charged, kept)
		}
	}
}
