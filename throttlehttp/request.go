package throttlehttp

import (
	"io"
	"net/http"
	"strings"
)

// withBody returns a copy of r that has the given body. The server looks at the type of the original's body to decide
// on "100 Continue" and on reusing the connection, so that one must stay.
func withBody(r *http.Request, body io.ReadCloser) *http.Request {
	inner := *r
	inner.Body = &requestBody{body, r, &inner}
	return &inner
}

// A requestBody passes on undeclared trailers, which the server stores in the original request at the end of the body.
type requestBody struct {
	io.ReadCloser
	outer, inner *http.Request
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if isEOF(err) && b.inner.Trailer == nil && b.outer.Trailer != nil {
		b.inner.Trailer = b.outer.Trailer
	}
	return n, err
}

// copyResults gives outer what routing and form parsing stored in its copy. It writes only fields that the handler
// wrote, because other goroutines may be reading the rest.
func copyResults(outer, inner *http.Request) {
	if outer.Form == nil && inner.Form != nil {
		outer.Form = inner.Form
	}
	if outer.PostForm == nil && inner.PostForm != nil {
		outer.PostForm = inner.PostForm
	}
	if outer.MultipartForm != inner.MultipartForm {
		outer.MultipartForm = inner.MultipartForm // where the server looks for files to remove
	}
	if outer.Pattern != inner.Pattern {
		outer.Pattern = inner.Pattern
	}
	// A request cannot list its path values, so their names come from the pattern: {name}, {name...} or {name:regexp}.
	for _, wildcard := range strings.Split(inner.Pattern, "{")[1:] {
		end := strings.IndexAny(wildcard, ".:}")
		if end < 0 {
			continue
		}
		if name := wildcard[:end]; outer.PathValue(name) != inner.PathValue(name) {
			outer.SetPathValue(name, inner.PathValue(name))
		}
	}
}
