//go:build !linux

package etcd

// prewriter needs a call that only Linux has.
type prewriter struct{ dir string }

func (*prewriter) keepAhead(int) {}
func (*prewriter) close()        {}
