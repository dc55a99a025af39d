//go:build wine

package testkit

import _ "unsafe" // for go:linkname

// Wine 8 refuses the call with which os.RemoveAll deletes, with an error for which Go does not try the older call. This
// switch of Go's own tests selects that one, so that TempDir can clean up, and still fails if a file was left open.
//
//go:linkname deleteWithOlderCall internal/syscall/windows.TestDeleteatFallback
var deleteWithOlderCall bool

func init() { deleteWithOlderCall = true }
