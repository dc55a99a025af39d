// Package multiplexed tests the recipes of docs/multiplexed.md with gRPC, HTTP/2 and quic-go.
package multiplexed
