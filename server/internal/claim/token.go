package claim

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/store"
)

var tokenEncoding = base64.RawURLEncoding.Strict()

// Token names one claim of one record.
type Token struct {
	Key    store.Key
	Secret Secret
}

// String returns the claim token that callers hold. It leaves out the API, which they send.
func (t Token) String() string {
	var raw [len(t.Key.ID) + len(t.Secret)]byte
	copy(raw[copy(raw[:], t.Key.ID[:]):], t.Secret[:])
	return string(tokenEncoding.AppendEncode(make([]byte, 0, 2*len(raw)), raw[:]))
}

// ParseToken is the inverse of Token.String.
func ParseToken(api, text string) (Token, error) {
	if text == "" {
		return Token{}, refusal.New(refusal.RequestInvalid, "claimToken is required")
	}
	const idSize = len(store.Key{}.ID)
	raw, err := tokenEncoding.AppendDecode(make([]byte, 0, idSize+len(Secret{})), []byte(text))
	if err != nil || len(raw) != idSize+len(Secret{}) {
		return Token{}, refusal.New(refusal.ClaimLost, "claimToken is not one that CheckAndClaim returned")
	}
	return Token{Key: store.Key{API: api, ID: [idSize]byte(raw)}, Secret: Secret(raw[idSize:])}, nil
}

// AttemptOf hashes an attempt id, which may be empty.
func AttemptOf(id string) Attempt {
	if id == "" {
		return Attempt{}
	}
	sum := sha256.Sum256([]byte(id))
	return Attempt(sum[:])
}

// newIDs returns a secret, and a version 4 UUID: payment providers take those as keys.
func newIDs() (secret Secret, operationID [16]byte) {
	var random [32]byte
	rand.Read(random[:])
	secret, operationID = Secret(random[:16]), [16]byte(random[16:])
	operationID[6] = operationID[6]&0x0f | 0x40
	operationID[8] = operationID[8]&0x3f | 0x80
	return secret, operationID
}
