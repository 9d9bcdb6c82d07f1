package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/server"
)

const defaultDataDir = "onceward-data"

// storeFlags say where the store is.
type storeFlags struct {
	cfg          *server.Config
	passwordFile string
}

func addStoreFlags(flags *pflag.FlagSet, cfg *server.Config) *storeFlags {
	s := &storeFlags{cfg: cfg}
	flags.StringVar(&cfg.DataDir, "data-dir", "", "`folder` of the embedded store (default \""+defaultDataDir+"\")")
	flags.StringSliceVar(&cfg.Etcd.Endpoints, "etcd-endpoints", nil, "use the etcd cluster at these `addresses` instead")
	flags.StringVar(&cfg.Etcd.Prefix, "etcd-prefix", server.DefaultEtcdPrefix, "`prefix` of every key on the cluster")
	flags.StringVar(&cfg.Etcd.TLS.CAFile, "etcd-ca", "", "PEM `file` of the cluster's certificate authorities")
	flags.StringVar(&cfg.Etcd.TLS.CertFile, "etcd-cert", "", "PEM `file` of the client certificate for the cluster")
	flags.StringVar(&cfg.Etcd.TLS.KeyFile, "etcd-key", "", "PEM `file` of that certificate's key")
	flags.StringVar(&cfg.Etcd.Username, "etcd-username", "", "`user` on the cluster")
	flags.StringVar(&s.passwordFile, "etcd-password-file", "", "`file` that holds that user's password")
	flags.IntVar(&cfg.KeysPerLease, "keys-per-lease", server.DefaultKeysPerLease, "records that share one etcd lease")
	return s
}

// finish completes the config once the flags are parsed.
func (s *storeFlags) finish() error {
	etcd := &s.cfg.Etcd
	etcd.Endpoints = strings.Fields(strings.Join(etcd.Endpoints, " "))
	if len(etcd.Endpoints) == 0 {
		// Falling back to a private store would let each replica run the same request.
		if etcd.TLS != (server.TLS{}) || etcd.Username != "" || etcd.Prefix != server.DefaultEtcdPrefix || etcd.Compact {
			return errors.New("the --etcd-* flags need --etcd-endpoints")
		}
		if s.cfg.DataDir == "" {
			s.cfg.DataDir = defaultDataDir
		}
	}
	if (etcd.Username == "") != (s.passwordFile == "") {
		return errors.New("--etcd-username and --etcd-password-file go together")
	}
	if s.passwordFile != "" {
		password, err := os.ReadFile(s.passwordFile)
		if err != nil {
			return err
		}
		etcd.Password = strings.Trim(string(password), "\ufeff\r\n")
	}
	return nil
}

// size is a flag such as 256KiB or 2GiB.
type size[Bytes int | int64] struct{ bytes *Bytes }

func sizeFlag[Bytes int | int64](flags *pflag.FlagSet, bytes *Bytes, name string, standard Bytes, usage string) {
	*bytes = standard
	flags.Var(size[Bytes]{bytes}, name, usage)
}

func (size[Bytes]) Type() string { return "size" }

func (s size[Bytes]) String() string {
	if *s.bytes == 0 {
		return "0"
	}
	return humanize.IBytes(uint64(*s.bytes))
}

func (s size[Bytes]) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes == 0 || bytes > math.MaxInt {
		return fmt.Errorf("%q is not a size such as 256KiB or 2GiB", text)
	}
	*s.bytes = Bytes(bytes)
	return nil
}
