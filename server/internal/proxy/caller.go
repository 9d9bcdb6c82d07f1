package proxy

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// unhurriedBytes of a response fit the connection's buffers, so writing them needs no deadline.
const unhurriedBytes = 2 << 10

// callerWriter is the outermost ResponseWriter. It adds CORS headers after the middleware has
// stored the response, and bounds the wait for a slow caller. Its deadlines cover only the time
// spent waiting for that caller, so a quiet stream stays open.
type callerWriter struct {
	http.ResponseWriter
	request  *http.Request
	settings *settings

	started  bool
	bodyless bool
	written  int
}

func (w *callerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *callerWriter) WriteHeader(status int) {
	if status >= http.StatusOK && !w.started {
		w.started = true
		if w.settings.cors.apply(w.Header(), w.request) {
			// An upstream that knows nothing of CORS usually answers OPTIONS with an error.
			status, w.bodyless = http.StatusNoContent, true
			w.Header().Del("Content-Length")
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *callerWriter) Write(p []byte) (int, error) {
	if w.bodyless {
		return len(p), nil
	}
	if w.written += len(p); w.written > unhurriedBytes {
		defer w.hurry()()
	}
	return w.ResponseWriter.Write(p)
}

// FlushError is what http.ResponseController calls.
func (w *callerWriter) FlushError() error {
	if w.written > unhurriedBytes {
		defer w.hurry()()
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// hurry sets a write deadline and returns what lifts it. Both fail only on a closed connection.
func (w *callerWriter) hurry() (lift func()) {
	connection := http.NewResponseController(w.ResponseWriter)
	_ = connection.SetWriteDeadline(time.Now().Add(w.settings.timeouts.body))
	return func() { _ = connection.SetWriteDeadline(time.Time{}) }
}

// allowForBody gives the caller one body timeout from now. net/http lifts it at the body's end.
func (w *callerWriter) allowForBody() {
	_ = http.NewResponseController(w.ResponseWriter).SetReadDeadline(time.Now().Add(w.settings.timeouts.body))
}

// explainAbort, deferred, turns a response that broke off while the middleware still held it back
// into a refusal. The middleware has already kept the claim.
func (w *callerWriter) explainAbort() {
	if w.started {
		return
	}
	switch failure := recover(); failure {
	case nil:
	case http.ErrAbortHandler:
		outcomeUnknown(http.StatusBadGateway, "the upstream's response broke off").WriteProblem(w)
	default:
		panic(failure)
	}
}

// pacedBody renews the body timeout at each read, so an unchecked upload may take any time as
// long as it keeps moving.
type pacedBody struct {
	io.ReadCloser
	mu     sync.Mutex
	caller *callerWriter // nil after the body or the handler has ended
}

func (b *pacedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	if b.caller != nil {
		b.caller.allowForBody()
	}
	b.mu.Unlock()
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.stopPacing()
	}
	return n, err
}

// stopPacing is needed because the transport reads on its own goroutine, past both ends.
func (b *pacedBody) stopPacing() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.caller = nil
}
