package quota_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/quota"
	"github.com/throttle/throttle/throttlehttp"
)

func tempDir() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	return dir, func() { _ = os.RemoveAll(dir) }
}

func Example() {
	dir, remove := tempDir()
	path, src, dst := filepath.Join(dir, "isp"), strings.NewReader("metered\n"), os.Stdout

	plan, err := quota.Parse("500GB/month from 15")
	if err != nil {
		log.Fatal(err)
	}
	volume, err := quota.Open(path, plan, quota.WithRateAfter(100*throttle.KB))
	if err != nil {
		log.Fatal(err)
	}
	lim := throttle.Chain(bucket.MustNew(10*throttle.MB), volume)
	_, err = io.Copy(throttle.NewWriter(dst, lim), src)

	fmt.Println(err, volume.Close())
	remove()
	// Output:
	// metered
	// <nil> <nil>
}

func Example_eachUser() {
	dir, remove := tempDir()
	defer remove()
	plan, _ := quota.Parse("10B/month")

	files := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "five.") })
	isValid := func(user, _ string) bool { return user != "stranger" }
	group := fair.New(bucket.MustNew(100 * throttle.MB))
	buckets := fair.NewKeyed(func(string) (throttle.Limiter, error) { return bucket.New(10 * throttle.MB) })
	shares := fair.NewKeyed(func(string) (throttle.Limiter, error) { return group.Share(1) })

	volumes := fair.NewKeyed(func(user string) (throttle.Limiter, error) {
		name := fmt.Sprintf("%x", sha256.Sum256([]byte(user))) // so that a user's name cannot be a path
		return quota.Open(filepath.Join(dir, name), plan, quota.WithRefusal())
	})
	limited := throttlehttp.NewHandler(files, func(r *http.Request) (read, write throttle.Limiter) {
		user, _, _ := r.BasicAuth()
		return nil, throttle.Chain(buckets.Get(user), shares.Get(user), volumes.Get(user))
	})
	handler := func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if !isValid(user, password) { // first, or anybody could make files
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		volume := volumes.Get(user)
		n, err := volume.Take(r.Context(), 1)
		volume.Refund(n)
		switch {
		case errors.Is(err, quota.ErrSpent):
			http.Error(w, err.Error(), http.StatusTooManyRequests)
		case err != nil:
			log.Print(err)
			w.WriteHeader(http.StatusInternalServerError)
		default:
			limited.ServeHTTP(w, r)
		}
	}

	for _, user := range []string{"backup", "backup", "backup", "mirror", "stranger"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.SetBasicAuth(user, "")
		handler(w, r)
		fmt.Println(user, w.Code)
	}
	// Output:
	// backup 200
	// backup 200
	// backup 429
	// mirror 200
	// stranger 401
}
