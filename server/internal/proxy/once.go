package proxy

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptrace"
	"regexp"
)

// maxAttempts bounds the search for a live connection among stale ones.
const maxAttempts = 8

// sendOnce delivers a checked request at most once. It tries another connection only with proof
// that the last one delivered nothing.
type sendOnce struct{ transport *http.Transport }

func (s sendOnce) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := takeBody(r)
	if err != nil {
		return nil, neverSent(err)
	}
	for tries := 1; ; tries++ {
		sending := new(attempt)
		sending.trace.GetConn, sending.trace.GotConn = sending.getConn, sending.gotConn
		out := r.WithContext(httptrace.WithClientTrace(r.Context(), &sending.trace))
		// The transport resends a request only if it has no Body or has a GetBody. So there is
		// always a Body, even an empty one, and never a GetBody.
		out.Body, out.GetBody = io.NopCloser(bytes.NewReader(body)), nil

		response, err := s.transport.RoundTrip(out)
		switch {
		case err == nil:
			return response, nil
		case sending.conn != nil && !sending.deliveredNothing(err):
			return nil, err
		case sending.conn == nil, tries == maxAttempts:
			return nil, neverSent(err)
		}
	}
}

// takeBody reads the body, which the middleware holds in memory and within its limit, and frames
// the request to match.
func takeBody(r *http.Request) (body []byte, err error) {
	switch {
	case r.ContentLength > 0:
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	case r.Body != nil:
		body, err = io.ReadAll(r.Body)
	}
	delete(r.Header, "Expect")
	switch {
	case len(r.Trailer) > 0:
		r.ContentLength, r.TransferEncoding = -1, []string{"chunked"}
	case len(body) > 0:
		r.ContentLength, r.TransferEncoding = int64(len(body)), nil
	default:
		// The transport would chunk an empty Body, which many backends cannot read. Told not to,
		// it states no length, and lets only a header that is not in canonical case state one.
		r.ContentLength, r.TransferEncoding = 0, []string{"identity"}
		r.Header["content-length"] = []string{"0"}
	}
	return body, err
}

// attempt watches one call to the transport, which runs these hooks on the calling goroutine.
type attempt struct {
	trace        httptrace.ClientTrace
	conn         *upstreamConn // nil until the request has a connection
	multiplexed  bool
	writesBefore int64
}

// getConn runs again when an HTTP/2 connection had no room to start the request.
func (a *attempt) getConn(string) { a.conn = nil }

func (a *attempt) gotConn(info httptrace.GotConnInfo) {
	conn := info.Conn
	a.multiplexed = false
	if secure, ok := conn.(*tls.Conn); ok {
		conn, a.multiplexed = secure.NetConn(), secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	a.conn = conn.(*upstreamConn)
	if info.Reused && !a.multiplexed && isStale(a.conn.Conn) {
		// The transport has not noticed yet. Closing makes the write fail with nothing sent.
		_ = a.conn.Close()
	}
	a.writesBefore = a.conn.writes.Load()
}

// unprocessedStream matches the two ways in which HTTP/2 promises that a request was not processed
// (RFC 9113, section 8.7). net/http reports them only as text. Should that change, they count as
// unknown outcomes.
var unprocessedStream = regexp.MustCompile(`^http2: Transport: cannot retry err \[(` +
	`http2: Transport received Server's graceful shutdown GOAWAY|stream error: stream ID \d+; REFUSED_STREAM; received from peer)\]`)

func (a *attempt) deliveredNothing(err error) bool {
	if a.multiplexed {
		return unprocessedStream.MatchString(err.Error())
	}
	_ = a.conn.Close() // so that no write can follow the count
	return a.conn.writes.Load() == a.writesBefore
}
