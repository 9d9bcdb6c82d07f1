package response

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

const (
	keySize   = 32
	keyIDSize = 4
)

// Binding names the record that a response belongs to. An encrypted response opens in no other.
type Binding struct {
	API         string
	Identity    [16]byte
	OperationID [16]byte
}

// Keyring holds encryption keys. The first encrypts, and all of them decrypt.
type Keyring []key

type key struct {
	id     [keyIDSize]byte
	secret []byte
}

// ParseKeyring reads one base64 key a line. Blank lines and lines that start with # are skipped.
func ParseKeyring(name string, text []byte) (Keyring, error) {
	var ring Keyring
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		secret, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(secret) != keySize {
			return nil, fmt.Errorf("%s:%d: a key is 32 bytes in base64, as `openssl rand -base64 32` prints", name, i+1)
		}
		sum := sha256.Sum256(secret)
		ring = append(ring, key{id: [keyIDSize]byte(sum[:]), secret: secret})
	}
	if len(ring) == 0 {
		return nil, fmt.Errorf("%s holds no key", name)
	}
	return ring, nil
}

// cipherFor derives a key for each record. That binds the response to it, and lifts GCM's
// limit of 2^32 random nonces a key, which a busy service would reach in days.
func (k key) cipherFor(binding Binding) cipher.AEAD {
	derive := hmac.New(sha256.New, k.secret)
	derive.Write(append(append(binding.Identity[:], binding.OperationID[:]...), binding.API...))
	// Neither fails for a 32-byte AES key.
	block, _ := aes.NewCipher(derive.Sum(nil))
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	return gcm
}

func (ring Keyring) seal(flags byte, plain []byte, binding Binding) []byte {
	return ring[0].cipherFor(binding).Seal(append([]byte{flags}, ring[0].id[:]...), nil, plain, []byte{flags})
}

func (ring Keyring) open(flags byte, sealed []byte, binding Binding) ([]byte, error) {
	for _, k := range ring {
		if ciphertext, found := bytes.CutPrefix(sealed, k.id[:]); found {
			return k.cipherFor(binding).Open(nil, nil, ciphertext, []byte{flags})
		}
	}
	return nil, errors.New("the key that encrypted it is not among this replica's encryption keys")
}
