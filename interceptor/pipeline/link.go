package pipeline

import (
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/pipeline/frame"
)

const (
	// A stream stays with one replica, so it is replaced now and then to spread the load.
	linkLifetime = 30 * time.Second
	outboxLength = 256
)

// link is one stream. Once retired it takes no more calls, and it ends when none is waiting.
type link struct {
	outbox chan frame.Part
	// unwanted is closed when the link is retired and idle.
	unwanted chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *pb.PipelineAnswer
	retired bool
	ended   bool
	failure error
}

func newLink() *link {
	return &link{outbox: make(chan frame.Part, outboxLength), unwanted: make(chan struct{}), waiting: map[uint64]chan *pb.PipelineAnswer{}}
}

func (l *link) enlist(call *pb.PipelineCall) (<-chan *pb.PipelineAnswer, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retired {
		return nil, false
	}
	l.lastID++
	answered := make(chan *pb.PipelineAnswer, 1)
	call.Id, l.waiting[l.lastID] = l.lastID, answered
	return answered, true
}

// change applies an edit, and ends the link if that leaves it unwanted.
func (l *link) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	if l.retired && len(l.waiting) == 0 && !l.ended {
		l.ended = true
		close(l.unwanted)
	}
}

func (l *link) exchange(ctx context.Context, call *pb.PipelineCall, answered <-chan *pb.PipelineAnswer) (*pb.PipelineAnswer, error) {
	part, err := frame.Encode(call)
	if err != nil {
		l.change(func() { delete(l.waiting, call.Id) })
		return nil, status.Errorf(codes.Internal, "encode the call: %v", err)
	}
	// Sent after its caller has left, a check could take a claim that nobody would free.
	part.Withdrawn = ctx.Done()
	for outbox := l.outbox; ; outbox = nil {
		select {
		case outbox <- part:
		case answer, ok := <-answered:
			if !ok {
				return nil, l.failure
			}
			return answer, nil
		case <-ctx.Done():
			l.change(func() {
				delete(l.waiting, call.Id)
				// The replica may be stuck, and a new stream may reach another.
				l.retired = l.retired || errors.Is(ctx.Err(), context.DeadlineExceeded)
			})
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (l *link) run(ctx context.Context, client pb.PipelineServiceClient) {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	defer time.AfterFunc(linkLifetime, func() { l.change(func() { l.retired = true }) }).Stop()
	helpers.Go(func() {
		<-l.unwanted
		cancel()
	})

	stream, err := client.Pipeline(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err == nil {
		helpers.Go(func() { l.send(stream) })
		err = l.receive(stream)
	}
	if errors.Is(err, io.EOF) {
		err = status.Error(codes.Unavailable, "the server ended the stream")
	}
	l.change(func() {
		l.retired, l.failure = true, err
		for _, answered := range l.waiting {
			close(answered)
		}
		clear(l.waiting)
	})
}

func (l *link) send(stream pb.PipelineService_PipelineClient) {
	for {
		select {
		case <-l.unwanted:
			return
		case first := <-l.outbox:
			calls := &pb.PipelineRequest{}
			frame.Fill(calls, first, l.outbox)
			if stream.Send(calls) != nil {
				return // receive gets the cause
			}
		}
	}
}

func (l *link) receive(stream pb.PipelineService_PipelineClient) error {
	for {
		answers, err := stream.Recv()
		if err != nil {
			return err
		}
		l.change(func() {
			l.retired = l.retired || answers.Draining
			for _, answer := range answers.Answers {
				if answered := l.waiting[answer.Id]; answered != nil {
					delete(l.waiting, answer.Id)
					answered <- answer
				}
			}
		})
	}
}
