//go:build !unix

package stdio

import "os"

// awaitRetry reports false, since calls on the standard streams always block on this system.
func awaitRetry(*os.File, error, bool) bool { return false }
