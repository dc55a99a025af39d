package quota

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func FuzzDecode(f *testing.F) {
	f.Add(testkit.Must(os.ReadFile("testdata/quota_v1")))
	f.Add(testkit.Must(os.ReadFile("testdata/quota_v2"))[:200])
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) != version1Size { // with a wrong size or checksum, nothing behind those would be tried
			data = append(bytes.Clone(data), make([]byte, fileSize)...)[:fileSize]
			binary.LittleEndian.PutUint32(data[sectorSize-4:], crc32.ChecksumIEEE(data[:sectorSize-4]))
		}
		r, err := decode(data, Plan{})
		if err != nil || r.plan.IsZero() {
			return
		}
		now := time.Date(2030, 1, 10, 0, 0, 0, 0, time.UTC)
		r.advance(now)
		again, err := decode(encode(r), Plan{})
		if err != nil || again.fields != r.fields || r.End <= now.Unix() || r.left() > r.Size {
			t.Errorf("%+v comes back as %+v, %v", r, again, err)
		}
	})
}
