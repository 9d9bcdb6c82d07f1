package store

import (
	"context"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

// writer is the group commit: many compare-and-swaps in one transaction, under one sync.
type writer struct {
	queue   *queue
	backend *backend
	leases  *leases
	onBatch func(records int)

	mu sync.Mutex
	// pending holds each key's unfinished write: a transaction may write a key only once.
	pending map[string]*job
}

func newWriter(life context.Context, backend *backend, leases *leases, onBatch func(int)) *writer {
	w := &writer{backend: backend, leases: leases, onBatch: onBatch, pending: map[string]*job{}}
	w.queue = newQueue(life, w.commit, w.finish)
	return w
}

func (w *writer) swap(ctx context.Context, key []byte, prior Entry, change Change) (Entry, error) {
	j := &job{key: key, entry: prior, change: change, done: make(chan struct{})}
	w.mu.Lock()
	rival := w.pending[string(key)]
	if rival == nil {
		w.pending[string(key)] = j
	}
	w.mu.Unlock()

	if rival != nil {
		if err := w.queue.wait(ctx, rival); err != nil {
			return Entry{}, err
		}
		return Entry{}, ErrConflict
	}
	w.queue.add(j)
	if err := w.queue.wait(ctx, j); err != nil {
		return Entry{}, err
	}
	if j.err != nil {
		return Entry{}, j.err
	}
	return j.entry, nil
}

func (w *writer) finish(batch []*job) {
	w.mu.Lock()
	for _, j := range batch {
		delete(w.pending, string(j.key))
	}
	w.mu.Unlock()
	wake(batch)
}

func (w *writer) commit(batch []*job) error {
	if w.onBatch != nil {
		w.onBatch(len(batch))
	}
	ctx, cancel := try(w.queue.life, tryTimeout)
	defer cancel()
	err := w.send(ctx, batch)
	if err != nil {
		// One revoked lease fails a whole transaction, so the retries start with new ones.
		w.leases.forget()
	}
	return err
}

// send tries the batch flat, which is cheapest but all or nothing. If another replica won
// one of its keys, it goes again with a transaction for each key.
func (w *writer) send(ctx context.Context, batch []*job) error {
	flat, err := w.flatten(ctx, batch)
	if err != nil {
		return err
	}
	response, err := w.backend.txn(ctx, flat)
	if err != nil {
		return err
	}
	if !response.Succeeded && len(batch) > 1 {
		if response, err = w.backend.txn(ctx, nest(flat)); err != nil {
			return err
		}
	}
	for i, j := range batch {
		j.entry = Entry{Value: j.change.Value, Revision: response.GetHeader().GetRevision(), lease: flat.Success[i].GetRequestPut().Lease}
		if !response.Succeeded {
			j.err = ErrConflict
		} else if own := response.Responses[i].GetResponseTxn(); own != nil && !own.Succeeded {
			j.err = ErrConflict
		}
	}
	return nil
}

func (w *writer) flatten(ctx context.Context, batch []*job) (*etcdserverpb.TxnRequest, error) {
	// One allocation holds the five messages that each write needs.
	parts := make([]struct {
		compare  etcdserverpb.Compare
		revision etcdserverpb.Compare_ModRevision
		op       etcdserverpb.RequestOp
		putOp    etcdserverpb.RequestOp_RequestPut
		put      etcdserverpb.PutRequest
	}, len(batch))
	flat := &etcdserverpb.TxnRequest{
		Compare: make([]*etcdserverpb.Compare, len(batch)),
		Success: make([]*etcdserverpb.RequestOp, len(batch)),
	}
	for i, j := range batch {
		lease := j.entry.lease
		if !j.change.KeepsLease || lease == 0 {
			var err error
			if lease, err = w.leases.outliving(ctx, j.change.KeepUntil); err != nil {
				return nil, err
			}
		}
		p := &parts[i]
		p.revision.ModRevision = j.entry.Revision
		p.compare.Key, p.compare.Target, p.compare.TargetUnion = j.key, etcdserverpb.Compare_MOD, &p.revision
		p.put.Key, p.put.Value, p.put.Lease = j.key, j.change.Value, lease
		p.putOp.RequestPut = &p.put
		p.op.Request = &p.putOp
		flat.Compare[i], flat.Success[i] = &p.compare, &p.op
	}
	return flat, nil
}

// nest always succeeds as a whole, and says for each key whether it was written.
func nest(flat *etcdserverpb.TxnRequest) *etcdserverpb.TxnRequest {
	nested := &etcdserverpb.TxnRequest{Success: make([]*etcdserverpb.RequestOp, len(flat.Success))}
	for i := range flat.Success {
		nested.Success[i] = &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestTxn{
			RequestTxn: &etcdserverpb.TxnRequest{Compare: flat.Compare[i : i+1], Success: flat.Success[i : i+1]},
		}}
	}
	return nested
}
