//go:build !linux

package main

import "log"

func main() { log.Fatal("wire: this needs Linux, for its network namespaces") }
