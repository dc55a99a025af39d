package scenario

import (
	"io"
	"os"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// The kernel gives the text of such a file to the first read alone.
func TestASettingOfTheKernelIsReadWhole(t *testing.T) {
	const path = "/proc/sys/net/ipv4/tcp_rmem"
	want, err := os.ReadFile(path)
	if err != nil {
		t.Skip(err)
	}
	r := throttle.NewReader(testkit.Must(os.Open(path)), newBucket(1000))
	defer func() { testkit.OK(r.Close()) }()
	if got := testkit.Must(io.ReadAll(r)); string(got) != string(want) {
		t.Errorf("read %q, want %q", got, want)
	}
}
