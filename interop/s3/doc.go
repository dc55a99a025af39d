// Package s3 tests the recipes of docs/s3.md for aws-sdk-go-v2 and minio-go, against a store of its own on loopback.
package s3
