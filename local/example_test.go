package local_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/local"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	path, src, dst := filepath.Join(dir, "uplink"), strings.NewReader("under one total\n"), os.Stdout

	lim, err := local.Open(path, 10*throttle.MB, local.WithWeight(3), local.WithName("dump"))
	if err != nil {
		log.Fatal(err)
	}
	_, err = io.Copy(dst, throttle.NewReader(src, lim))

	fmt.Println(err, lim.Close(), os.RemoveAll(dir))
	// Output:
	// under one total
	// <nil> <nil> <nil>
}
