package interop

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"

	"github.com/pierrec/lz4/v4"

	"github.com/throttle/throttle/internal/test/testkit"
)

type codec struct {
	name       string
	compress   func(io.Writer) io.WriteCloser
	decompress func(io.Reader) (io.Reader, error)
}

var (
	gzipCodec = codec{
		"gzip",
		func(w io.Writer) io.WriteCloser { return testkit.Must(gzip.NewWriterLevel(w, gzip.BestSpeed)) },
		func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	}
	// go.mod keeps lz4 at v4.1.27, although that is retracted, because its ReadFrom may be called only once.
	lz4Codec = codec{
		"lz4",
		func(w io.Writer) io.WriteCloser {
			z := lz4.NewWriter(w)
			testkit.OK(z.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))
			return z
		},
		func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil },
	}
)

func codecUses() (uses []use) {
	for _, c := range []codec{gzipCodec, lz4Codec} {
		uses = append(uses,
			use{c.name + "/compress from a wrapped file", func(t *trial) cost {
				return c.pack(t, func(z io.Writer) { t.copy("copy", z, t.reader(t.source())) })
			}},
			use{c.name + "/copy a file to a wrapped compressor", func(t *trial) cost {
				return c.pack(t, func(z io.Writer) { t.copy("copy", t.writer(z), t.source()) })
			}},
			use{c.name + "/copy from a wrapped decompressor", c.wrappedDecompressor},
			use{c.name + "/decompress a wrapped file that is cut short", c.cutShort},
		)
	}
	return uses
}

// pack has fill write to a compressor, and records what its output decompresses to.
func (c codec) pack(t *trial, fill func(io.Writer)) cost {
	var packed bytes.Buffer
	z := c.compress(&packed)
	fill(z)
	t.noteErr("Close", z.Close())
	c.unpack(t, &packed)
	return exactly(len(t.data))
}

func (c codec) unpack(t *trial, packed io.Reader) {
	if r, err := c.decompress(packed); err != nil {
		t.noteErr("header", err)
	} else {
		t.readAll("decompressed", r)
	}
}

func (c codec) packed(data []byte) []byte {
	var packed bytes.Buffer
	z := c.compress(&packed)
	testkit.Must(z.Write(data))
	testkit.OK(z.Close())
	return packed.Bytes()
}

func (c codec) wrappedDecompressor(t *trial) cost {
	r := testkit.Must(c.decompress(bytes.NewReader(c.packed(t.data))))
	return intoFile(t, 0, func(f *os.File) { t.copy("copy", f, t.reader(r)) })
}

func (c codec) cutShort(t *trial) cost {
	packed := c.packed(t.data)
	packed = packed[:len(packed)*3/4]
	c.unpack(t, t.reader(t.open(testkit.File(t, packed), os.O_RDONLY)))
	return exactly(len(packed))
}
