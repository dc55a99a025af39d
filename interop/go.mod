module github.com/throttle/throttle/interop

go 1.25.0

require (
	github.com/BurntSushi/toml v1.5.0
	github.com/google/go-cmp v0.7.0
	github.com/pelletier/go-toml/v2 v2.2.4
	github.com/pierrec/lz4/v4 v4.1.27
	github.com/throttle/throttle v0.0.0-00010101000000-000000000000
	github.com/spf13/pflag v1.0.5
	golang.org/x/net v0.38.0
	gopkg.in/yaml.v3 v3.0.1
)

require golang.org/x/sys v0.31.0 // indirect

replace github.com/throttle/throttle => ../
