package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// A block travels as packets: a length, a CRC-32C and that many bytes. An empty packet ends it.
const (
	packetSize = 64 << 10
	headerSize = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func sendBlock(w io.Writer, block []byte) error {
	packet := make([]byte, 0, headerSize+packetSize)
	for _, data := range append(slices.Collect(slices.Chunk(block, packetSize)), nil) {
		packet = binary.BigEndian.AppendUint32(packet[:0], uint32(len(data)))
		packet = binary.BigEndian.AppendUint32(packet, crc32.Checksum(data, castagnoli))
		if _, err := w.Write(append(packet, data...)); err != nil {
			return err
		}
	}
	return nil
}

// receiveBlock returns the packets that arrived whole, also on error.
func receiveBlock(r io.Reader) (block []byte, err error) {
	buf := make([]byte, packetSize)
	for {
		var header struct{ Size, Sum uint32 }
		if err := binary.Read(r, binary.BigEndian, &header); err != nil {
			return block, unexpected(err)
		}
		if header.Size > packetSize {
			return block, fmt.Errorf("a packet of %d bytes is too large", header.Size)
		}
		data := buf[:header.Size]
		if _, err := io.ReadFull(r, data); err != nil {
			return block, unexpected(err)
		}
		if crc32.Checksum(data, castagnoli) != header.Sum {
			return block, errors.New("a packet has a wrong checksum")
		}
		if len(data) == 0 {
			return block, nil
		}
		block = append(block, data...)
	}
}

// unexpected turns io.EOF into a failure, because only the empty packet ends a block.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
