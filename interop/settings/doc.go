// Package settings tests the recipes of docs/config.md for viper and koanf.
package settings
