package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	sftpRate      = 125 * throttle.KB
	sftpBytes     = 4 * sftpRate
	sftpRoundTrip = 40 * time.Millisecond
	sftpBurst     = 32 * throttle.KiB // for x/time: one SFTP packet
)

// A wrapperPair puts a new limit of sftpRate on a reader or a writer.
type wrapperPair struct {
	reader func(io.Reader) io.Reader
	writer func(io.Writer) io.Writer
}

// An sftpCase copies one file to the other.
type sftpCase struct {
	name   string
	upload bool
	copy   func(wrap wrapperPair, dst io.Writer, src io.Reader) (int64, error)
}

// sftpTransfers measures a real client for which each call costs a round trip.
func sftpTransfers() {
	byReader := func(wrap wrapperPair, dst io.Writer, src io.Reader) (int64, error) {
		return io.Copy(dst, wrap.reader(src))
	}
	byWriter := func(wrap wrapperPair, dst io.Writer, src io.Reader) (int64, error) {
		return io.Copy(wrap.writer(dst), src)
	}
	cases := []sftpCase{
		{"Upload, the remote file wrapped", true, byWriter},
		{"Upload, the local file wrapped", true, byReader},
		{"Download, the remote file wrapped", false, byReader},
	}
	wrappers := []wrapperPair{{
		func(r io.Reader) io.Reader { return throttle.NewReader(r, bucket.MustNew(sftpRate)) },
		func(w io.Writer) io.Writer { return throttle.NewWriter(w, bucket.MustNew(sftpRate)) },
	}, {
		func(r io.Reader) io.Reader { return xTimeReader{r, drainedXTime(sftpRate, sftpBurst)} },
		func(w io.Writer) io.Writer { return xTimeWriter{w, drainedXTime(sftpRate, sftpBurst)} },
	}}

	percents := make([][2]float64, len(cases))
	var wg sync.WaitGroup
	for i, c := range cases {
		for j, wrap := range wrappers {
			wg.Go(func() { percents[i][j] = c.percentOfLimit(wrap) })
		}
	}
	wg.Wait()
	header("SFTP with a 40 ms round trip, 500 kB at 125 kB/s: part of the limit reached", ourBucket.name, xTime.name)
	for i, c := range cases {
		fmt.Printf("| %s | %.1f%% | %.1f%% |\n", c.name, percents[i][0], percents[i][1])
	}
}

func (c sftpCase) percentOfLimit(wrap wrapperPair) float64 {
	dir := testkit.Must(os.MkdirTemp("", "sftp"))
	defer func() { _ = os.RemoveAll(dir) }()
	from, to := filepath.Join(dir, "from"), filepath.Join(dir, "to")
	data := testkit.Data(sftpBytes)
	testkit.OK(os.WriteFile(from, data, 0o600))
	client := distantSFTP()
	defer func() { _ = client.Close() }()

	var dst io.WriteCloser
	var src io.ReadCloser
	if c.upload {
		dst, src = testkit.Must(client.Create(to)), testkit.Must(os.Open(from))
	} else {
		dst, src = testkit.Must(os.Create(to)), testkit.Must(client.Open(from))
	}
	took := testkit.Timed(func() { testkit.Must(c.copy(wrap, dst, src)) })
	testkit.OK(errors.Join(dst.Close(), src.Close()))
	if !bytes.Equal(testkit.Must(os.ReadFile(to)), data) {
		panic(c.name + ": the copy differs from its source")
	}
	return 100 + offBy(sftpBytes, took, sftpRate)
}

// distantSFTP returns a client of a server in this process. Closing the client ends the server.
func distantSFTP() *sftp.Client {
	serverIn, clientOut := newDelayLine(sftpRoundTrip / 2)
	clientIn, serverOut := newDelayLine(sftpRoundTrip / 2)
	server := testkit.Must(sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{serverIn, serverOut}))
	go func() {
		_ = server.Serve()
		_ = server.Close()
	}()
	return testkit.Must(sftp.NewClientPipe(clientIn, clientOut))
}

// drainedXTime starts empty, as a bucket does, so that its first burst does not count as speed.
func drainedXTime(limit rate.Limit, burst int) *rate.Limiter {
	lim := rate.NewLimiter(limit, burst)
	lim.AllowN(time.Now(), burst)
	return lim
}

// xTimeReader is the wrapper that users of x/time write.
type xTimeReader struct {
	r   io.Reader
	lim *rate.Limiter
}

func (x xTimeReader) Read(p []byte) (int, error) {
	n, err := x.r.Read(p[:min(len(p), x.lim.Burst())])
	return n, cmp.Or(err, x.lim.WaitN(context.Background(), n))
}
