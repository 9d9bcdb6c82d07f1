package contract

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// request is a check to send. Its methods return changed copies.
type request struct {
	*pb.CheckAndClaimRequest
	// keepsAttempt stops each sending from getting a fresh attemptId.
	keepsAttempt bool
}

// post has the key "k" in both default headers, and a client that no other test has.
func (c *caller) post(api string) request {
	r := request{CheckAndClaimRequest: &pb.CheckAndClaimRequest{Api: "apis/" + api, Client: c.t.Name(), Method: "POST", Path: "/pay"}}
	return r.key("k").body(`{"amount":1}`)
}

func (r request) with(change func(*pb.CheckAndClaimRequest)) request {
	r.CheckAndClaimRequest = proto.CloneOf(r.CheckAndClaimRequest)
	change(r.CheckAndClaimRequest)
	return r
}

func (r request) header(name, value string) request {
	return r.with(func(in *pb.CheckAndClaimRequest) {
		proto.Merge(in, &pb.CheckAndClaimRequest{Headers: map[string]string{name: value}})
	})
}

func (r request) key(key string) request {
	return r.header("Idempotency-Key", key).header("X-Idempotency-Key", key)
}

func (r request) noHeaders() request {
	return r.with(func(in *pb.CheckAndClaimRequest) { in.Headers = nil })
}

func (r request) body(text string) request {
	return r.with(func(in *pb.CheckAndClaimRequest) { in.Content = &pb.CheckAndClaimRequest_Body{Body: text} })
}

func (r request) bytes(raw []byte) request {
	return r.with(func(in *pb.CheckAndClaimRequest) { in.Content = &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: raw} })
}

func (r request) path(path string) request {
	return r.with(func(in *pb.CheckAndClaimRequest) { in.Path = path })
}

func (r request) method(method string) request {
	return r.with(func(in *pb.CheckAndClaimRequest) { in.Method = method })
}

func (r request) from(client string) request {
	return r.with(func(in *pb.CheckAndClaimRequest) { in.Client = client })
}

func (r request) window(seconds int32) request {
	return r.with(func(in *pb.CheckAndClaimRequest) {
		in.Window = &pb.Window{Amount: seconds, Unit: pb.TimeUnit_TIME_UNIT_SECONDS}
	})
}

func (r request) attempt(id string) request {
	r.keepsAttempt = true
	return r.with(func(in *pb.CheckAndClaimRequest) { in.AttemptId = id })
}
