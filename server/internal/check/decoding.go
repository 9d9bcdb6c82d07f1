package check

import (
	"time"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/identity"
)

const (
	// A few bytes may decode to the whole limit, and only decoding tells.
	maxDecoding  = 4
	decodingWait = time.Second
)

// ticket is an admitted check. Its size grows if its body is decoded.
type ticket struct {
	service *Service
	size    int
}

func (t *ticket) leave() { t.service.checks.leave(t.size) }

// Decode implements identity.Decoder.
func (t *ticket) Decode(contentEncoding string, body []byte, limit int) ([]byte, error) {
	select {
	case t.service.decoding <- struct{}{}:
		defer func() { <-t.service.decoding }()
	case <-time.After(decodingWait):
		return nil, refusal.New(refusal.Overloaded, "too many compressed bodies are being decoded")
	}
	decoded, err := identity.Decode(contentEncoding, body, limit)
	checks := &t.service.checks
	if !checks.bytes.Resize(int64(t.size), int64(t.size+len(decoded)), checks.maxBytes) {
		return nil, refusal.New(refusal.Overloaded, "too many request bytes are in flight")
	}
	t.size += len(decoded)
	return decoded, err
}
