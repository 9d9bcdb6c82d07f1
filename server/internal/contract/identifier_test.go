package contract

import (
	"strings"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const someUUID = "8e03978e-40d5-43e8-bc93-6894a57f9324"

// oneRun shows that the requests are all the first one.
func (c *caller) oneRun(first request, others ...request) {
	c.t.Helper()
	c.proceeds(first)
	for _, r := range others {
		c.refused(duplicate, r)
	}
}

func headerKeys(c *caller) {
	const name = "X-Idempotency-Key"
	r := c.post("reject")
	c.oneRun(r.key("abc"), r.key("  abc\t"), r.key(`"abc"`), r.key("abc, abc"), r.noHeaders().header("x-IDEMPOTENCY-key", "abc"))
	c.oneRun(r.key("ABC"))
	c.oneRun(r.key(someUUID), r.key(strings.ToUpper(someUUID)))
	c.oneRun(r.key(strings.Repeat("k", 255)))
	c.refused(unresolved(name, "the header X-Idempotency-Key is over the limit of 255 bytes"), r.key(strings.Repeat("k", 256)))
	c.refused(unresolved(name, "the header X-Idempotency-Key is blank"), r.key(" "))
	c.refused(unresolved(name, "the header X-Idempotency-Key is absent"), r.noHeaders().header("Idempotency-Key", "abc"))
	c.refused(unresolved("Idempotency-Key", "the header Idempotency-Key is absent"), c.post("replay").noHeaders().header(name, "abc"))
}

func optionalKeys(c *caller) {
	r := c.post("optional")
	c.passes(r.noHeaders())
	c.passes(r.noHeaders())
	c.refused(unresolved("X-Idempotency-Key", "the header X-Idempotency-Key is not a UUID"), r.key("abc"))
	c.refused(unresolved("X-Idempotency-Key", "the header X-Idempotency-Key is blank"), r.key(""))
	c.oneRun(r.key(someUUID), r.key(someUUID))
}

func fullPayloads(c *caller) {
	r := c.post("payload")
	for _, distinct := range []string{`{"id":9007199254740993}`, `{"id":9007199254740992}`, `[1,2]`, `[2,1]`} {
		c.oneRun(r.body(distinct))
	}
	const respelled = `{"b":{"y":2,"x":"\u00e9"},"a":1e0}`
	c.oneRun(r.body(`{"a":1.0,"b":{"x":"é","y":2}}`),
		r.body(respelled),
		r.body("\ufeff"+respelled+"\r\n").header("Content-Type", "text/plain"),
		r.bytes(gzipped(respelled)).header("Content-Encoding", "gzip"))
	for _, unreadable := range []string{`{"amount":1,"amount":900}`, ``, `{"amount":1`, `"\ud800"`} {
		c.refused(unresolved("body", ""), r.body(unreadable))
	}
	c.oneRun(r.body(`{"amount":1}`))
	c.oneRun(r.body(`{"amount":900}`))
}

func payloadFields(c *caller) {
	const field = "order.request_id"
	r := c.post("field")
	keyed := func(value string) request { return r.body(`{"order":{"request_id":` + value + `}}`) }
	c.refused(unresolved(field, "the field order.request_id is null"), keyed(`null`))
	c.refused(unresolved(field, "the field order.request_id is blank"), keyed(`""`))
	c.refused(unresolved(field, "the field order.request_id is absent"), r.body(`{"order":{}}`))
	c.oneRun(keyed(`0`), keyed(`0.0,"note":"another"`))
	c.oneRun(keyed(`false`))
	c.oneRun(keyed(`"0"`))

	jsonNamed := r.body(`{"order":{"requestId":"0"}}`)
	c.refused(unresolved(field, ""), jsonNamed)
	c.refused(duplicate, jsonNamed.with(func(in *pb.CheckAndClaimRequest) { in.ProtoJson = true }))

	pair := c.post("pair")
	c.oneRun(pair.body(`{"a":"a:b","b":"c"}`), pair.body(`{"b":"c","a":"a:b"}`))
	c.oneRun(pair.body(`{"a":"a","b":"b:c"}`))
}
