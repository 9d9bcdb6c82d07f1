package response

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	// DefaultMaxBytes is the default limit on a kept response.
	DefaultMaxBytes = 256 << 10
	// HighestMaxBytes leaves a batch room under etcd's limit on a request.
	HighestMaxBytes = 1 << 20

	// Below this, compression costs more time than it saves space.
	compressFrom = 512
	// Framing can outweigh the text of many tiny headers, and must not break etcd's limit.
	maxFraming = 32 << 10
)

// The first byte of a packed response.
const (
	flagCompressed = 1 << iota
	flagEncrypted
)

// ErrUnreadable marks a kept response that cannot be opened. Its request is not run again.
var ErrUnreadable = errors.New("the stored response is unreadable")

// The options are constants, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(HighestMaxBytes))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2*HighestMaxBytes))
		return decoder
	})
)

// scratch holds buffers for a response's uncompressed form, which nothing keeps.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// IsFinal reports whether a response can have this HTTP status.
func IsFinal(status int32) bool { return status >= 200 && status <= 599 }

// Packer turns responses into stored bytes and back.
type Packer struct {
	// MaxBytes limits the body, plus the names and values of the headers that are kept.
	MaxBytes int

	keys atomic.Pointer[Keyring]
}

// SetKeys has the keys encrypt what is packed from now on.
func (p *Packer) SetKeys(keys Keyring) { p.keys.Store(&keys) }

func (p *Packer) keyring() Keyring {
	if keys := p.keys.Load(); keys != nil {
		return *keys
	}
	return nil
}

// Pack returns nil for a response past the limit.
func (p *Packer) Pack(given *pb.Response, binding Binding) ([]byte, error) {
	kept := &pb.Response{Status: given.Status, Headers: storable(given.Headers), Content: given.Content}
	size := len(kept.GetBody()) + len(kept.GetBodyBytes())
	for _, header := range kept.Headers {
		size += len(header.Name) + len(header.Value) + len(header.ValueBytes)
	}
	if size > p.MaxBytes {
		return nil, nil
	}
	plain := scratch.Get().(*[]byte)
	defer scratch.Put(plain)
	var err error
	if *plain, err = (proto.MarshalOptions{}).MarshalAppend(append((*plain)[:0], 0), kept); err != nil {
		return nil, refusal.New(refusal.RequestInvalid, "response text is not UTF-8; use bodyBytes and valueBytes")
	}
	if len(*plain) > p.MaxBytes+maxFraming {
		return nil, nil
	}
	var packed []byte
	if len(*plain) >= compressFrom {
		packed = compressor().EncodeAll((*plain)[1:], []byte{flagCompressed})
	}
	if packed == nil || len(packed) >= len(*plain) {
		packed = append(packed[:0], *plain...)
	}
	if keys := p.keyring(); len(keys) > 0 {
		packed = keys.seal(packed[0]|flagEncrypted, packed[1:], binding)
	}
	return packed, nil
}

// Unpack is the inverse of Pack.
func (p *Packer) Unpack(packed []byte, binding Binding) (kept *pb.Response, err error) {
	if len(packed) == 0 || packed[0] > flagCompressed|flagEncrypted {
		return nil, fmt.Errorf("%w: its format is unknown to this release", ErrUnreadable)
	}
	flags, payload := packed[0], packed[1:]
	if flags&flagEncrypted != 0 {
		payload, err = p.keyring().open(flags, payload, binding)
	}
	if err == nil && flags&flagCompressed != 0 {
		plain := scratch.Get().(*[]byte)
		defer scratch.Put(plain)
		*plain, err = decompressor().DecodeAll(payload, (*plain)[:0])
		payload = *plain
	}
	if kept = new(pb.Response); err == nil {
		err = proto.Unmarshal(payload, kept)
	}
	if err == nil && !IsFinal(kept.Status) {
		err = errors.New("it has no status")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return kept, nil
}
