package quota

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
)

// A file of version 1 is a header and five words in the byte order of the machine. Each has a value in its lowest 53 bits,
// and above them a part of that value's CRC-32.
const (
	version1Size = 72
	countOffset  = 32
	valueMask    = 1<<53 - 1
	usedBits     = 50 // of the first word; above them is the number of the period
)

func isVersion1(data []byte) bool { return binary.NativeEndian.Uint64(data[24:]) == 1 }

func word(data []byte, i int) (value int64, valid bool) {
	bits := binary.NativeEndian.Uint64(data[countOffset+8*i:])
	sum := crc32.ChecksumIEEE(binary.LittleEndian.AppendUint64(nil, bits&valueMask))
	return int64(bits & valueMask), bits == uint64(sum)<<53|bits&valueMask
}

// decodeVersion1 also reads a file whose migration was cut off. That has the new size, and perhaps a count that is frozen.
func decodeVersion1(data []byte) (r record, err error) {
	if len(data) != version1Size && len(data) != fileSize {
		return r, damaged(errors.New("its size is wrong"))
	}
	var words [5]int64
	for i := range words {
		var valid bool
		if words[i], valid = word(data, i); !valid && (i > 0 || len(data) == version1Size) {
			return r, damaged(errChecksum)
		}
	}
	r.Used, r.End, r.First, r.Size = words[0]&(1<<usedBits-1), words[1+words[0]>>usedBits%2], words[3], words[4]
	r.Added = r.Used
	return r, nil
}

// freezeVersion1 stops the processes of an earlier release that have the file mapped, and returns its last count.
//
// They take no lock, and change the count with a compare-and-swap that expects its checksum. So the checksum is spoiled
// by a write of one byte, which leaves the count itself to be read, also after a kill.
func freezeVersion1(file *os.File) (record, error) {
	if _, err := file.WriteAt([]byte{0}, fileSize-1); err != nil {
		return record{}, err
	}
	if err := file.Sync(); err != nil { // with the old size, the spoiled checksum would pass for damage
		return record{}, err
	}
	highest := countOffset + 7*int(binary.NativeEndian.AppendUint16(nil, 1)[0])
	for data := make([]byte, fileSize); ; {
		if _, err := file.ReadAt(data, 0); err != nil {
			return record{}, err
		}
		if _, valid := word(data, 0); !valid {
			return decodeVersion1(data)
		}
		if _, err := file.WriteAt([]byte{^data[highest]}, int64(highest)); err != nil {
			return record{}, err
		}
	}
}

// secureMigration stores the second copy of version 2, so that a write which replaces the old words may be cut.
func secureMigration(file *os.File, encoded []byte) error {
	if _, err := file.WriteAt(encoded[sectorSize:], sectorSize); err != nil {
		return err
	}
	return file.Sync()
}
