package quota_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/quota"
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

	users := fair.NewKeyed(func(user string) (throttle.Limiter, error) {
		name := fmt.Sprintf("%x", sha256.Sum256([]byte(user))) // so that a user's name cannot be a path
		return quota.Open(filepath.Join(dir, name), plan, quota.WithRefusal())
	})

	for _, user := range []string{"backup", "backup", "mirror"} {
		n, err := throttle.NewWriter(io.Discard, users.Get(user)).Write([]byte("7 bytes"))
		fmt.Println(user, n, err == nil)
	}
	// Output:
	// backup 7 true
	// backup 3 false
	// mirror 7 true
}
