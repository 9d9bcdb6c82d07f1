package store

import (
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

// reader answers many gets with one linearizable read, which does not go through raft's log.
type reader struct {
	queue *queue
	txn   func(context.Context, *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error)
}

func newReader(life context.Context, txn func(context.Context, *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error)) *reader {
	r := &reader{txn: txn}
	r.queue = newQueue(life, r.read, wake)
	return r
}

func (r *reader) get(ctx context.Context, key []byte) (Entry, error) {
	j := &job{key: key, done: make(chan struct{})}
	r.queue.add(j)
	if err := r.queue.wait(ctx, j); err != nil {
		return Entry{}, err
	}
	return j.entry, j.err
}

func (r *reader) read(batch []*job) error {
	request := &etcdserverpb.TxnRequest{}
	position := make(map[string]int, len(batch))
	for _, j := range batch {
		if _, asked := position[string(j.key)]; !asked {
			position[string(j.key)] = len(request.Success)
			request.Success = append(request.Success, &etcdserverpb.RequestOp{
				Request: &etcdserverpb.RequestOp_RequestRange{RequestRange: &etcdserverpb.RangeRequest{Key: j.key}},
			})
		}
	}
	ctx, cancel := try(r.queue.life, tryTimeout)
	defer cancel()
	response, err := r.txn(ctx, request)
	if err != nil {
		return err
	}
	for _, j := range batch {
		j.entry = entryOf(response.Responses[position[string(j.key)]].GetResponseRange().GetKvs())
	}
	return nil
}
