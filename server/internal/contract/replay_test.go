package contract

import (
	"strings"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

func keyReused422() refusal {
	strict := keyReused
	strict.http = 422
	return strict
}

func replayAcrossReplicas(c *caller) {
	r, b := c.post("replay"), c.on(c.other)
	held := c.proceeds(r)
	b.refused(inProgress, r)
	same(c.t, c.completes(held, paid), &pb.CompleteResponse{Retained: true})
	b.replays(r, paid)
	b.replays(r.body(` {"amount": 1.0}`), paid)
	b.refused(keyReused, r.body(`{"amount":900}`))

	// Any replica settles any claim, and another client never gets this one's response.
	stranger := r.from(r.Client + " stranger")
	c.ok(b.release(c.proceeds(stranger)))
	c.proceeds(stranger)
}

func mismatchFirst(c *caller) {
	for api, mismatch := range map[string]refusal{"replay": keyReused, "strict": keyReused422()} {
		r := c.post(api).attempt("first")
		held := c.proceeds(r)
		changed := c.post(api).body(`{"amount":2}`)
		c.refused(mismatch, changed)
		c.refused(mismatch, changed.attempt("first"))
		c.ok(c.abandon(held))
		c.refused(mismatch, changed)
		c.completes(held, paid)
		c.refused(mismatch, changed)
		c.refused(mismatch, r.method("PATCH"))
	}
	c.ok(c.abandon(c.proceeds(c.post("freeing"))))
	c.refused(keyReused, c.post("freeing").body(`{"amount":2}`))
}

func operations(c *caller) {
	c.completes(c.proceeds(c.post("replay").path("/Charge")), paid)
	c.refused(keyReused, c.post("replay").path("/Refund"))

	charge, refund := c.post("scoped").path("/Charge"), c.post("scoped").path("/Refund")
	c.completes(c.proceeds(charge), paid)
	c.completes(c.proceeds(refund), reply(200, "refunded"))
	c.replays(charge, paid)
	c.replays(refund, reply(200, "refunded"))
	c.proceeds(charge.method("PATCH"))
}

func queriesAndForms(c *caller) {
	r := c.post("replay")
	c.completes(c.proceeds(r.path("/pay?preview=1&to=b")), paid)
	c.replays(r.path("/pay?to=b&preview=1"), paid)
	c.refused(keyReused, r.path("/pay?to=b"))
	c.refused(keyReused, r.path("/pay"))

	form := r.key("form").header("Content-Type", "application/x-www-form-urlencoded")
	c.completes(c.proceeds(form.body("a=1&b=x+y")), paid)
	c.replays(form.body("b=x%20y&a=1"), paid)
	c.refused(keyReused, form.body("a=2&b=x+y"))

	text := r.key("text").header("Content-Type", "text/plain")
	c.completes(c.proceeds(text.body("a b")), paid)
	c.replays(text.bytes([]byte("a b")), paid)
	c.refused(keyReused, text.body("a  b"))
}

func uploads(c *caller) {
	upload := func(boundary, content string) request {
		return c.post("replay").header("Content-Type", "multipart/form-data; boundary="+boundary).bytes([]byte(
			"--" + boundary + "\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.bin\"\r\n\r\n" + content + "\r\n--" + boundary + "--\r\n"))
	}
	c.completes(c.proceeds(upload("one", "\x00\xff\x01")), paid)
	c.replays(upload("another", "\x00\xff\x01"), paid)
	c.refused(keyReused, upload("one", "\x00\xff\x02"))
}

func storedHeaders(c *caller) {
	kept := []string{"Location", "/orders/7", "Content-Disposition", `attachment; filename="x,y"`, "Link", "<a>", "Link", "<b>"}
	dropped := []string{
		"Set-Cookie", "session=1", "set-cookie", "more=2", "Date", "Sat, 02 Jan 2027 04:00:00 GMT", "Content-Length", "9",
		"Connection", "X-Hop", "X-Hop", "1", "Keep-Alive", "timeout=5", "Transfer-Encoding", "chunked",
		"X-Request-Id", "r1", "Request-Id", "r2", "Traceparent", "00", "Idempotent-Replayed", "false",
	}
	r := c.post("replay")
	c.completes(c.proceeds(r), reply(303, "see other", append(dropped, kept...)...))
	c.replays(r, reply(303, "see other", kept...))
}

func binary(response *pb.Response, body []byte) *pb.Response {
	response.Content = &pb.Response_BodyBytes{BodyBytes: body}
	return response
}

func unusualBodies(c *caller) {
	for key, response := range map[string]*pb.Response{
		"no body":     {Status: 204},
		"empty text":  reply(200, ""),
		"empty bytes": binary(reply(200, ""), []byte{}),
		"binary":      binary(&pb.Response{Status: 200, Headers: []*pb.Header{{Name: "X-Name", ValueBytes: []byte("caf\xe9")}}}, []byte("\x00\xff\xfe")),
	} {
		r := c.post("replay").key(key).body("")
		c.completes(c.proceeds(r), response)
		c.replays(r, response)
	}
}

func encodings(c *caller) {
	const content = `{"id":7}`
	r := c.post("replay")
	encoded := binary(reply(200, "", "Content-Type", "application/json", "Content-Encoding", "gzip", "Content-Digest", "sha-256=:x:"), gzipped(content))
	c.completes(c.proceeds(r.header("Accept-Encoding", "gzip")), encoded)
	c.replays(r.header("accept-encoding", "br, gzip"), encoded)
	for _, retry := range []request{r.header("Accept-Encoding", "identity"), r.header("Accept-Encoding", "gzip;q=0"), r} {
		c.replays(retry, binary(reply(200, "", "Content-Type", "application/json"), []byte(content)))
	}
}

func largeResponses(c *caller) {
	r, largest := c.post("replay"), reply(200, strings.Repeat("x", 256<<10))
	c.completes(c.proceeds(r), largest)
	c.replays(r, largest)

	held := c.proceeds(r.key("over"))
	for range 2 {
		same(c.t, c.completes(held, reply(200, largest.GetBody()+"x")), &pb.CompleteResponse{})
		c.refused(notRetained, r.key("over"))
	}
	c.refused(keyReused, r.key("over").body("another"))

	held = c.proceeds(r.key("omitted"))
	c.ok(errorOf(c.checks.Complete(c.t.Context(), &pb.CompleteRequest{Api: held.api, ClaimToken: held.ClaimToken, Response: paid, BodyOmitted: true})))
	c.refused(notRetained, r.key("omitted"))
}
