package quota

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// A file of version 2 is two copies of one sector, which are written with one call. A write that is cut spoils one of them
// at most, and the other is then either the new record or the last.
const (
	formatName = "throttle quota"
	version    = 2
	sectorSize = 512
	fileSize   = 2 * sectorSize
)

type sector struct {
	header
	fields
	Plan     [sectorSize - 32 - 120 - 4]byte // as text, padded with zeros
	Checksum uint32
}

type header struct {
	Name    [24]byte
	Version uint64
}

var errChecksum = errors.New("a checksum is wrong")

func encode(r record) []byte {
	s := sector{header: header{Version: version}, fields: r.fields}
	copy(s.Name[:], formatName)
	copy(s.Plan[:], r.plan.String())
	data, _ := binary.Append(nil, binary.LittleEndian, &s) // it fails only for a type of no fixed size
	binary.LittleEndian.PutUint32(data[sectorSize-4:], crc32.ChecksumIEEE(data[:sectorSize-4]))
	return append(data, data...)
}

func text(padded []byte) string {
	return string(bytes.TrimRight(padded, "\x00"))
}

// decode reads a file of any version. It uses known in place of parsing the same plan again.
func decode(data []byte, known Plan) (record, error) {
	if len(data) == fileSize {
		for data := range slices.Chunk(data, sectorSize) {
			var s sector
			_, _ = binary.Decode(data, binary.LittleEndian, &s) // the size is right
			if text(s.Name[:]) == formatName && s.Version == version && s.Checksum == crc32.ChecksumIEEE(data[:sectorSize-4]) {
				return s.record(known)
			}
		}
	}
	var h header
	_, err := binary.Decode(data, binary.LittleEndian, &h)
	switch name := text(h.Name[:]); {
	case name == "throttle share":
		return record{}, errors.New("is not a throttle quota file, but a throttle share file; give each its own")
	case err != nil || name != formatName:
		return record{}, errors.New("is not a throttle quota file, or is damaged; name a file that does not exist yet")
	case isVersion1(data):
		return decodeVersion1(data)
	case h.Version != version:
		return record{}, fmt.Errorf("has version %d, and this release reads up to version %d; use a newer release", h.Version, version)
	case len(data) != fileSize:
		return record{}, damaged(errors.New("its size is wrong"))
	}
	return record{}, damaged(errChecksum)
}

func (s *sector) record(known Plan) (r record, err error) {
	r = record{known, s.fields}
	if stored := text(s.Plan[:]); known.IsZero() || stored != known.String() {
		if r.plan, err = Parse(stored); err != nil {
			return record{}, fmt.Errorf("has a plan that cannot be used here: %w", errors.Unwrap(err))
		}
	}
	const lastSecond = 1 << 40
	if r.Size != r.plan.size || r.plan.lacksDate() || min(r.Used, r.Added, r.Earlier.Used, r.Later.Used, r.SlowAt, r.SlowUntil) < 0 ||
		max(r.First, r.End) > lastSecond || min(r.First, r.End) < -lastSecond {
		return record{}, damaged(errors.New("it has an impossible value"))
	}
	return r, nil
}

func damaged(why error) error { return fmt.Errorf("is damaged: %w; delete it to start afresh", why) }
