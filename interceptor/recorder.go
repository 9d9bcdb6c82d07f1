package interceptor

import (
	"bufio"
	"maps"
	"net"
	"net/http"
	"strconv"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// recorder is a claimed request's http.ResponseWriter. In reject mode it only watches the
// status. In replay mode it holds the response back until it is stored, unless the handler
// flushes or writes more than can be stored.
type recorder struct {
	caller http.ResponseWriter
	claim  *claim
	target string // the request's path and query

	header  http.Header // the handler's map; in replay mode a copy of the caller's
	final   http.Header // replay mode: header as it was when the status was written
	stored  []*pb.Header
	body    []byte
	status  int
	length  int64 // the declared length, or -1
	written int64

	committed bool // the status line has gone to the caller
	omitted   bool // the body is too large to store
	hijacked  bool
}

func newRecorder(caller http.ResponseWriter, c *claim, target string) *recorder {
	r := &recorder{caller: caller, claim: c, target: target, header: caller.Header(), length: -1}
	if c.replays() {
		r.header = r.header.Clone()
	}
	return r
}

func (r *recorder) Header() http.Header { return r.header }

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (r *recorder) Unwrap() http.ResponseWriter { return r.caller }

func (r *recorder) WriteHeader(status int) {
	if r.status != 0 || r.hijacked {
		return
	}
	if status < http.StatusOK && status != http.StatusSwitchingProtocols {
		r.writeInformational(status)
		return
	}
	r.status = status
	if tidiesPath(r.target, status, r.header) {
		r.claim.notStarted.Store(true)
	}
	if !r.claim.replays() {
		r.commit()
		return
	}
	r.final = r.header.Clone()
	if !allowsBody(status) {
		r.length = 0
	} else if declared := r.final.Get("Content-Length"); declared != "" {
		if length, err := strconv.ParseInt(declared, 10, 64); err == nil && length >= 0 {
			r.length = length
		}
	}
}

func (r *recorder) writeInformational(status int) {
	if r.claim.replays() {
		outer := r.caller.Header().Clone()
		defer replaceHeader(r.caller.Header(), outer)
		replaceHeader(r.caller.Header(), r.header)
	}
	r.caller.WriteHeader(status)
}

// Write hides the caller's errors, so that one who hangs up cannot cut the work or the stored
// response short.
func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	switch {
	case r.hijacked:
		return 0, http.ErrHijacked
	case len(p) == 0:
		return 0, nil
	case !allowsBody(r.status):
		return 0, http.ErrBodyNotAllowed
	case r.length >= 0 && r.written+int64(len(p)) > r.length:
		return 0, http.ErrContentLength
	}
	r.written += int64(len(p))
	if r.claim.replays() && !r.omitted {
		if r.written <= int64(r.claim.grant.GetMaxResponseBytes()) {
			r.body = append(r.body, p...)
		} else {
			r.freezeHeader(p)
			r.commit()
			r.omitted, r.body = true, nil
		}
	}
	if r.committed {
		r.settleIfWhole()
		_, _ = r.caller.Write(p)
	}
	return len(p), nil
}

func (r *recorder) Flush() {
	if r.hijacked {
		return
	}
	r.WriteHeader(http.StatusOK)
	r.freezeHeader(nil)
	r.settleIfWhole()
	r.commit()
	_ = http.NewResponseController(r.caller).Flush()
}

// Hijack hands over the connection. What is said on it cannot be seen, so the outcome is unknown.
func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if r.status != 0 {
		r.freezeHeader(nil)
		r.commit()
	}
	conn, buffered, err := http.NewResponseController(r.caller).Hijack()
	if err == nil {
		r.hijacked = true
		r.claim.unknown.Store(true)
	}
	return conn, buffered, err
}

// freezeHeader decides the headers to send and to store. next is about to follow the body.
func (r *recorder) freezeHeader(next []byte) {
	if r.committed || r.stored != nil {
		return
	}
	sniffContentType(r.final, r.body, next)
	r.stored = r.claim.gate.storedHeaders(r.final, r.caller.Header())
}

// commit sends the status line and what is held. A release goes first, so that the caller can
// retry the moment it reads the status.
func (r *recorder) commit() {
	if r.committed {
		return
	}
	r.committed = true
	if r.claim.frees(r.status) {
		r.settle()
	}
	if r.final != nil {
		replaceHeader(r.caller.Header(), r.final)
	}
	r.caller.WriteHeader(r.status)
	if len(r.body) > 0 {
		_, _ = r.caller.Write(r.body)
	}
}

// settleIfWhole settles before the last declared byte goes out: the caller will not wait for
// the handler to return.
func (r *recorder) settleIfWhole() {
	if r.written == r.length {
		r.settle()
	}
}

func (r *recorder) settle() {
	response := &pb.Response{Status: int32(r.status)}
	if r.claim.replays() && !r.omitted {
		response.Headers, response.Content = r.stored, &pb.Response_BodyBytes{BodyBytes: r.body}
	}
	r.claim.settle(response, r.omitted)
}

// finish follows a handler that returned.
func (r *recorder) finish() {
	if r.hijacked {
		return
	}
	if r.status == 0 && r.claim.inDoubt(http.StatusOK) {
		// Silence would otherwise reach the caller as 200.
		refusal.New(refusal.OutcomeUnknown, "").WriteProblem(r)
	}
	r.WriteHeader(http.StatusOK)
	if r.written < r.length {
		r.claim.unknown.Store(true) // the response is cut short
	}
	if r.claim.replays() {
		r.freezeHeader(nil)
		r.passTrailers()
	}
	r.settle()
	r.commit()
}

func (r *recorder) passTrailers() {
	outgoing := r.final
	if r.committed {
		outgoing = r.caller.Header()
	}
	for name, values := range trailersOf(r.header, r.final["Trailer"]) {
		outgoing[http.TrailerPrefix+name] = values
		if !r.claim.gate.isSecret(name) {
			r.stored = appendHeader(r.stored, storedTrailerPrefix+name, values...)
		}
	}
}

func replaceHeader(header, with http.Header) {
	clear(header)
	maps.Copy(header, with)
}

func allowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}
