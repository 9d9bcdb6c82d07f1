package server

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/check"
)

const (
	smallCallBytes = check.SmallBytes
	// envelopeBytes is the room that a call gets beyond its body.
	envelopeBytes  = 1 << 20
	adminCallBytes = 4 << 20

	arrivalTimeout = 30 * time.Second
	// Small calls arrive in one piece, so they are only counted until this many have not.
	unwatchedArrivals = 64
	maxArrivals       = 4096
)

var (
	errNoRoom     = refusal.New(refusal.Overloaded, "too many request bytes are in flight")
	errCrowdedOut = refusal.New(refusal.Overloaded, "too many calls are arriving, and this one was the slowest")
	errTooSlow    = refusal.New(refusal.Overloaded, fmt.Sprintf("the call did not arrive within %v", arrivalTimeout))
	errIncomplete = refusal.New(refusal.RequestInvalid, "the call did not arrive whole")
)

// intake bounds what one listener is receiving. Each kind of call has its own lane, so that
// no kind can starve another.
type intake struct {
	checks, settlements, pipelines, others lane
	// bodyCallBytes limits a call that carries a request's or a response's body.
	bodyCallBytes int
}

func newIntake(maxBytes, bodyCallBytes int) *intake {
	in := &intake{bodyCallBytes: bodyCallBytes}
	for _, l := range []*lane{&in.checks, &in.settlements, &in.pipelines, &in.others} {
		l.maxBytes = int64(maxBytes)
	}
	return in
}

// receiptFor takes a gRPC method's name or a REST verb.
func (in *intake) receiptFor(method string) receipt {
	is := func(name string) bool { return strings.EqualFold(method, name) }
	switch {
	case is("CheckAndClaim"):
		return receipt{lane: &in.checks, limit: in.bodyCallBytes}
	case is("Complete"):
		return receipt{lane: &in.settlements, limit: in.bodyCallBytes}
	case is("Release"), is("Renew"):
		return receipt{lane: &in.settlements, limit: smallCallBytes}
	case is("Pipeline"):
		return receipt{lane: &in.pipelines, limit: in.bodyCallBytes}
	case is("Explain"):
		return receipt{lane: &in.others, limit: in.bodyCallBytes}
	default:
		return receipt{lane: &in.others, limit: adminCallBytes}
	}
}

type lane struct {
	maxBytes int64
	bytes    check.Shares
	arriving atomic.Int32

	mu      sync.Mutex
	watched list.List // of *watch, oldest first
}

// sender is the source of a call.
type sender interface {
	// interrupt ends a read that is waiting for the sender.
	interrupt(why *refusal.Error)
}

// watch is an arrival that can be cut short. The lane's mutex guards it.
type watch struct {
	from  sender
	place *list.Element
	timer *time.Timer
	cutBy error
}

func (l *lane) watch(from sender) *watch {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The oldest makes way. Refusing the newest would let stalled senders keep everyone out.
	if l.watched.Len() >= maxArrivals {
		l.cut(l.watched.Front().Value.(*watch), errCrowdedOut)
	}
	w := &watch{from: from}
	w.place = l.watched.PushBack(w)
	w.timer = time.AfterFunc(arrivalTimeout, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.cut(w, errTooSlow)
	})
	return w
}

func (l *lane) cut(w *watch, why *refusal.Error) {
	if l.drop(w) {
		w.cutBy = why
		w.from.interrupt(why)
	}
}

func (l *lane) drop(w *watch) (wasWatched bool) {
	if w.place == nil {
		return false
	}
	l.watched.Remove(w.place)
	w.place = nil
	w.timer.Stop()
	return true
}

// receipt is one call's share of a lane: begin, read, arrived, and release once it is answered.
type receipt struct {
	lane  *lane
	limit int
	from  sender
	watch *watch
	held  int64
}

func (r *receipt) begin(from sender) {
	if r.from = from; r.lane.arriving.Add(1) > unwatchedArrivals {
		r.startWatch()
	}
}

func (r *receipt) startWatch() {
	if r.watch == nil {
		r.watch = r.lane.watch(r.from)
	}
}

// arrived returns why the arrival was cut short, if it was, and otherwise err.
func (r *receipt) arrived(err error) error {
	r.lane.arriving.Add(-1)
	w := r.watch
	if w == nil {
		return err
	}
	r.watch = nil
	r.lane.mu.Lock()
	defer r.lane.mu.Unlock()
	if !r.lane.drop(w) {
		return w.cutBy
	}
	return err
}

func (r *receipt) release() {
	r.lane.bytes.Resize(r.held, 0, r.lane.maxBytes)
	r.held = 0
}

// hold raises the call's share to size.
func (r *receipt) hold(size int64) error {
	if size <= max(r.held, smallCallBytes) {
		return nil
	}
	if !r.lane.bytes.Resize(r.held, size, r.lane.maxBytes) {
		r.release()
		return errNoRoom
	}
	r.held = size
	r.startWatch()
	return nil
}

func (r *receipt) tooLarge() error {
	return refusal.New(refusal.RequestTooLarge, fmt.Sprintf("the call is over the limit of %d bytes", r.limit))
}

// read returns the declared number of bytes, or all there are if declared is negative. The
// share doubles as they come, so a slow sender holds little more than it has sent.
func (r *receipt) read(from io.Reader, declared int64) ([]byte, error) {
	end, step := declared, int64(smallCallBytes)
	switch {
	case declared > int64(r.limit):
		return nil, r.tooLarge()
	case declared < 0:
		end, step = int64(r.limit)+1, 1<<10
	case declared > smallCallBytes:
		if !r.lane.bytes.HasRoom(declared, r.lane.maxBytes) {
			return nil, errNoRoom
		}
		r.startWatch()
	}
	var body []byte
	for int64(len(body)) < end {
		if len(body) == cap(body) {
			size := min(end, max(step, 2*int64(len(body))))
			if err := r.hold(size); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := from.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, errIncomplete
		}
	}
	switch {
	case len(body) > r.limit:
		return nil, r.tooLarge()
	case int64(len(body)) < declared:
		return nil, errIncomplete
	}
	return body, nil
}
