// Package metrics tests the Prometheus collector of docs/extending.md.
package metrics
