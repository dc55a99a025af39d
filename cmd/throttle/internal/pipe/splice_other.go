//go:build !linux

package pipe

import (
	"io"
	"os"
)

func spliceToPipe(*os.File, io.Reader) int64 { return 0 }
