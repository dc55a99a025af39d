package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestMoreConnectionsBuyAClientNoMore(t *testing.T) {
	data, ln := testkit.Data(throttle.MB), testkit.Listen(t)
	dir := filepath.Dir(testkit.File(t, data))
	go func() { _ = serve(ln, dir, 100*throttle.MB, 10*throttle.MB) }()
	get := func(path string) []byte {
		resp := testkit.Must(http.Get("http://" + ln.Addr().String() + path))
		defer func() { testkit.OK(resp.Body.Close()) }()
		return testkit.Must(io.ReadAll(resp.Body))
	}
	var wg sync.WaitGroup
	took := testkit.Timed(func() {
		for range 4 {
			wg.Go(func() {
				if !bytes.Equal(get("/data"), data) {
					t.Error("the bytes differ")
				}
			})
		}
		wg.Wait()
	})
	testkit.Within(t, "time", took, 400*time.Millisecond, time.Minute)

	var vars struct{ Total throttle.Stats }
	testkit.OK(json.Unmarshal(get("/debug/vars"), &vars))
	testkit.Within(t, "bytes counted", vars.Total.Bytes, 4*throttle.MB, 12*throttle.MB) // the group may hold some
}
