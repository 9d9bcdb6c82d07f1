package pipeline

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/pipeline/frame"
)

var errClosed = status.Error(codes.Canceled, "the client is closed")

// connection sends calls over one gRPC connection, on a stream that it opens when first needed.
type connection struct {
	grpc.ClientConnInterface

	life    context.Context
	stop    context.CancelFunc
	mu      sync.Mutex
	current *link
	running sync.WaitGroup
}

func newConnection(conn grpc.ClientConnInterface) *connection {
	life, stop := context.WithCancel(context.Background())
	return &connection{ClientConnInterface: conn, life: life, stop: stop}
}

func (c *connection) close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
}

// result is how one copy of a call ended.
type result struct {
	from   *connection
	answer *pb.PipelineAnswer
	err    error
	// draining says that the replica is shutting down.
	draining bool
}

// pending is a copy of a call that was sent, on a link or else as a unary call.
type pending struct {
	link   *link
	id     uint64
	cancel context.CancelFunc
}

// forget stops waiting for the result. why is the error of the caller's context, if any.
func (p pending) forget(why error) {
	if p.link == nil {
		p.cancel()
		return
	}
	// The replica may be stuck, and a new stream may reach another.
	p.link.forget(p.id, errors.Is(why, context.DeadlineExceeded))
}

func (c *connection) exchange(ctx context.Context, call *pb.PipelineCall) (*pb.PipelineAnswer, error) {
	results := make(chan result, 1)
	sent, err := c.send(ctx, call, results)
	if err != nil {
		return nil, err
	}
	select {
	case got := <-results:
		return got.answer, got.err
	case <-ctx.Done():
		sent.forget(ctx.Err())
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// send does not block. Unless it fails, at most one result follows, for which results must have room.
func (c *connection) send(ctx context.Context, call *pb.PipelineCall, results chan<- result) (pending, error) {
	if err := ctx.Err(); err != nil {
		return pending{}, status.FromContextError(err).Err()
	}
	if goesAlone(ctx, call) {
		return c.sendAlone(ctx, call, results)
	}
	if deadline, ok := ctx.Deadline(); ok {
		call.TimeoutMs = uint32(min(max(time.Until(deadline).Milliseconds(), 1), math.MaxUint32))
	}
	call.Traceparent = traceparentOf(ctx)
	on, err := c.enlist(call, results)
	if err != nil {
		return pending{}, err
	}
	part, err := frame.Encode(on.narrow(call))
	if err != nil {
		on.forget(call.Id, false)
		return pending{}, status.Errorf(codes.Internal, "encode the call: %v", err)
	}
	// Sent after its caller has left, a check could take a claim that nobody would free.
	part.Withdrawn = ctx.Done()
	on.post(part)
	return pending{link: on, id: call.Id}, nil
}

// enlist gives the call its id on a stream that still takes calls.
func (c *connection) enlist(call *pb.PipelineCall, results chan<- result) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, errClosed
	}
	if c.current == nil || !c.current.enlist(call, results) {
		fresh := newLink(c)
		fresh.enlist(call, results)
		c.current = fresh
		c.running.Go(fresh.run)
	}
	return c.current, nil
}
