// Package interop tests the library together with other people's packages. It is a module of its own, so that users of
// the library do not inherit those as requirements.
package interop
