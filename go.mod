module github.com/throttle/throttle

// These versions are low on purpose, since every user inherits them as minimums. See docs/architecture.md.
go 1.25.0

require (
	github.com/google/go-cmp v0.6.0
	github.com/redis/go-redis/v9 v9.7.3
	github.com/spf13/pflag v1.0.5
	golang.org/x/sys v0.31.0
	golang.org/x/term v0.30.0
	golang.org/x/time v0.10.0
	pgregory.net/rapid v1.2.0
)

require (
	github.com/cespare/xxhash/v2 v2.2.0 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
)
