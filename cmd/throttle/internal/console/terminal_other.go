//go:build !unix

package console

import "os"

// mayDraw reports true, because these systems have no background jobs.
func mayDraw(*os.File) bool { return true }
