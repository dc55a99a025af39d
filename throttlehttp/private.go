package throttlehttp

import (
	"io"
	"net"
	"net/http"
	"reflect"
)

// This file has all that depends on the private parts of net/http. Without it, a handler could wait for ever for a
// client that has left, and a response without a body would be decompressed. private_test.go fails when those parts change.

// connOf returns the connection below an HTTP/1 server's writer, or nil. Package net/http gives it to a handler only
// through Hijack, which would end the request, so this reads two unexported fields. Neither changes once it is set.
func connOf(w http.ResponseWriter) net.Conn {
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		w = wrapper.Unwrap()
	}
	v := reflect.ValueOf(w)
	for _, name := range []string{"conn", "rwc"} {
		if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct || v.Type().Elem().PkgPath() != "net/http" {
			return nil
		}
		v = v.Elem().FieldByName(name)
	}
	if !v.IsValid() {
		return nil
	}
	conn, _ := reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem().Interface().(net.Conn)
	return conn
}

// endedWithHeader recognises http.NoBody and the two unexported types that HTTP/2 uses in its place, by their having no
// state. The length does not tell: a 304 may declare that of the body which it leaves out.
func endedWithHeader(body io.Reader) bool {
	if limited, ok := body.(limitedBody); ok {
		return endedWithHeader(limited.bare)
	}
	return body == nil || reflect.TypeOf(body).Size() == 0
}
