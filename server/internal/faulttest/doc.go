// Package faulttest runs Onceward and etcd as real processes, breaks them under load, and
// judges every answer. It holds only tests, which need Linux. docs/guarantees.md has the method.
package faulttest
