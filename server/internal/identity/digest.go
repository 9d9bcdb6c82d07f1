// Package identity reads a request's identifier and computes its replay fingerprint. It does
// no I/O. Its digests are stored, so any change to what it hashes forgets live keys:
// docs/identity.md gives the format and testdata/golden.json holds it still.
package identity

import (
	"crypto/sha256"
	"encoding/binary"
)

// Digest is a truncated SHA-256.
type Digest [16]byte

// The first byte hashed says what a digest is of, and in which version of the format.
const (
	domainIdentityV1    = 0x11
	domainFingerprintV1 = 0x21
)

// sum is a whole SHA-256, which stands for a value inside a larger hash.
type sum = [sha256.Size]byte

// preimageSize keeps the input of an ordinary digest on the stack.
const preimageSize = 512

func digestOf(preimage []byte) Digest {
	whole := sha256.Sum256(preimage)
	return Digest(whole[:len(Digest{})])
}

// appendFrame appends part after its length, so that neighbours cannot trade bytes.
func appendFrame[T string | []byte](dst []byte, part T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(part))), part...)
}
