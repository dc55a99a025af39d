package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A packet is a length, a CRC-32C and that many bytes. An empty packet ends a block. An acknowledgement is a packet in
// the other direction, which is empty or holds the text of an error.
const packetSize = 64 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// send writes a packet and waits for its acknowledgement.
func send(c io.ReadWriter, data []byte) error {
	if err := writePacket(c, data); err != nil {
		return err
	}
	refusal, err := readPacket(c)
	if len(refusal) > 0 {
		return errors.New(string(refusal))
	}
	return err
}

func writeAck(w io.Writer, refusal error) error {
	if refusal != nil {
		return writePacket(w, []byte(refusal.Error()))
	}
	return writePacket(w, nil)
}

func writePacket(w io.Writer, data []byte) error {
	header := binary.BigEndian.AppendUint32(nil, uint32(len(data)))
	header = binary.BigEndian.AppendUint32(header, crc32.Checksum(data, castagnoli))
	_, err := w.Write(append(header, data...))
	return err
}

func readPacket(r io.Reader) ([]byte, error) {
	var header struct{ Size, Sum uint32 }
	if err := binary.Read(r, binary.BigEndian, &header); err != nil {
		return nil, unexpected(err)
	}
	if header.Size > packetSize {
		return nil, fmt.Errorf("a packet of %d bytes is too large", header.Size)
	}
	data := make([]byte, header.Size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, unexpected(err)
	}
	if crc32.Checksum(data, castagnoli) != header.Sum {
		return nil, errors.New("wrong checksum")
	}
	return data, nil
}

// unexpected turns io.EOF into a failure, because only the empty packet ends a block.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
