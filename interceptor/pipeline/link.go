package pipeline

import (
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"time"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/pipeline/frame"
)

const (
	// A stream stays with one replica, so it is replaced now and then to spread the load.
	linkLifetime = 30 * time.Second
	outboxLength = 256
)

var (
	errUnreadable = status.Error(codes.Internal, "the server's answer is unreadable")
	// errNoResult is what a probe should get, and no other call.
	errNoResult = status.Error(codes.Internal, "the server's answer is empty")
)

// link is one stream. Once retired it takes no more calls, and it ends when none is waiting.
type link struct {
	over   *connection
	outbox chan frame.Part
	// unwanted is closed when the link is retired and idle.
	unwanted chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan<- result
	// headerSets is by API. It is one stream's, since another may reach a release that ignores them.
	headerSets map[string]*pb.HeaderSet
	retired    bool
	ended      bool
}

func newLink(over *connection) *link {
	return &link{
		over: over, outbox: make(chan frame.Part, outboxLength), unwanted: make(chan struct{}),
		waiting: map[uint64]chan<- result{}, headerSets: map[string]*pb.HeaderSet{},
	}
}

func (l *link) enlist(call *pb.PipelineCall, results chan<- result) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retired {
		return false
	}
	l.lastID++
	call.Id, l.waiting[l.lastID] = l.lastID, results
	return true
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

func (l *link) forget(id uint64, retire bool) {
	l.change(func() {
		delete(l.waiting, id)
		l.retired = l.retired || retire
	})
}

// post queues a call. It does not block, since a stuck stream must not keep its caller from another.
func (l *link) post(part frame.Part) {
	select {
	case l.outbox <- part:
	default:
		go func() {
			select {
			case l.outbox <- part:
			case <-part.Withdrawn:
			case <-l.unwanted:
			}
		}()
	}
}

func (l *link) run() {
	ctx, cancel := context.WithCancel(l.over.life)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	defer time.AfterFunc(linkLifetime, func() { l.change(func() { l.retired = true }) }).Stop()
	helpers.Go(func() {
		<-l.unwanted
		cancel()
	})

	stream, err := pb.NewPipelineServiceClient(l.over).Pipeline(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err == nil {
		helpers.Go(func() { l.send(stream) })
		err = l.receive(stream)
	}
	if errors.Is(err, io.EOF) {
		err = status.Error(codes.Unavailable, "the server ended the stream")
	}
	l.change(func() {
		l.retired = true
		for _, results := range l.waiting {
			results <- result{from: l.over, err: err}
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
	for draining := false; ; {
		answers, err := stream.Recv()
		if err != nil {
			return err
		}
		draining = draining || answers.Draining
		l.change(func() {
			l.retired = l.retired || draining
			for _, answer := range answers.Answers {
				if set := answer.HeaderSet; set != nil {
					l.headerSets[set.Api] = set
				}
				if results := l.waiting[answer.Id]; results != nil {
					delete(l.waiting, answer.Id)
					results <- result{from: l.over, answer: answer, err: errorIn(answer), draining: draining}
				}
			}
		})
	}
}

func errorIn(answer *pb.PipelineAnswer) error {
	encoded := answer.GetStatus()
	switch {
	case answer.Result == nil && answer.HeaderSet != nil:
		return errOtherHeaders
	case answer.Result == nil:
		return errNoResult
	case encoded == nil:
		return nil
	}
	failure := &spb.Status{}
	if proto.Unmarshal(encoded, failure) != nil || failure.Code == int32(codes.OK) {
		return errUnreadable
	}
	return status.ErrorProto(failure)
}
