package etcd

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/onceward/onceward/server/internal/store"
)

// writer turns a batch of compare-and-swaps into one transaction, under one sync.
type writer struct {
	life    context.Context
	backend *backend
	leases  *leases
	markers *markerKeys
	onBatch func(records int)
}

func (w *writer) commit(batch []*store.Op) (err error) {
	if w.backend.prepare != nil {
		if batch, err = w.backend.prepare(batch); len(batch) == 0 {
			return err
		}
	}
	if w.onBatch != nil {
		w.onBatch(len(batch))
	}
	ctx, cancel := try(w.life, tryTimeout)
	defer cancel()
	if err = w.send(ctx, batch); err != nil {
		// One revoked lease fails a whole transaction, so the retries start with new ones.
		w.leases.forget()
	}
	return err
}

// send tries the batch flat, which is cheapest but all or nothing. If another replica won
// one of its keys, it goes again with a transaction for each key.
func (w *writer) send(ctx context.Context, batch []*store.Op) error {
	flat, err := w.flatten(ctx, batch)
	if err != nil {
		return err
	}
	marker := w.markDue(flat, batch)
	response, err := w.backend.txn(ctx, flat)
	nested := err == nil && !response.Succeeded && len(batch) > 1
	if nested {
		response, err = w.backend.txn(ctx, nest(flat))
	}
	if err != nil {
		return err
	}
	for i, op := range batch {
		own := response
		if nested {
			own = response.Responses[i/keysPerTxn].GetResponseTxn().Responses[i%keysPerTxn].GetResponseTxn()
		}
		if !own.Succeeded {
			op.Err = store.ErrConflict
		}
	}
	revision := response.GetHeader().GetRevision()
	w.markers.committed(marker, revision, batch)
	for i, op := range batch {
		op.Entry = store.Entry{Value: op.Change.Value, Revision: revision, Lease: flat.Success[i].GetRequestPut().Lease}
	}
	return nil
}

// markDue adds a marker if any write has a Due, and returns its key.
func (w *writer) markDue(flat *etcdserverpb.TxnRequest, batch []*store.Op) []byte {
	var listed []byte
	for _, op := range batch {
		if !op.Change.Due.IsZero() {
			listed = appendDue(listed, op)
		}
	}
	if listed == nil {
		return nil
	}
	put := &etcdserverpb.PutRequest{Key: w.markers.take(), Value: listed}
	flat.Success = append(flat.Success, &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: put}})
	return put.Key
}

func (w *writer) flatten(ctx context.Context, batch []*store.Op) (*etcdserverpb.TxnRequest, error) {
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
		Success: make([]*etcdserverpb.RequestOp, len(batch), len(batch)+1),
	}
	keys := make([]byte, 0, len(batch)*recordKeyBytes(w.backend.prefix, batch[0].Key))
	for i, op := range batch {
		lease := op.Entry.Lease
		if !op.Change.KeepsLease || lease == 0 {
			var err error
			if lease, err = w.leases.outliving(ctx, op.Change.KeepUntil); err != nil {
				return nil, err
			}
		}
		start := len(keys)
		keys = appendRecordKey(keys, w.backend.prefix, op.Key)
		p, key := &parts[i], keys[start:]
		p.revision.ModRevision = op.Entry.Revision
		p.compare.Key, p.compare.Target, p.compare.TargetUnion = key, etcdserverpb.Compare_MOD, &p.revision
		p.put.Key, p.put.Value, p.put.Lease = key, op.Change.Value, lease
		p.putOp.RequestPut = &p.put
		p.op.Request = &p.putOp
		flat.Compare[i], flat.Success[i] = &p.compare, &p.op
	}
	return flat, nil
}

// nest always succeeds as a whole, and says for each key whether it was written. It has two
// levels because etcd's limit on operations applies to the sum of the levels' widths.
func nest(flat *etcdserverpb.TxnRequest) *etcdserverpb.TxnRequest {
	asOp := func(txn *etcdserverpb.TxnRequest) *etcdserverpb.RequestOp {
		return &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestTxn{RequestTxn: txn}}
	}
	each := make([]*etcdserverpb.RequestOp, len(flat.Compare))
	for i := range each {
		each[i] = asOp(&etcdserverpb.TxnRequest{Compare: flat.Compare[i : i+1], Success: flat.Success[i : i+1]})
	}
	nested := &etcdserverpb.TxnRequest{}
	for group := range slices.Chunk(each, keysPerTxn) {
		nested.Success = append(nested.Success, asOp(&etcdserverpb.TxnRequest{Success: group}))
	}
	nested.Success = append(nested.Success, flat.Success[len(each):]...) // the marker
	return nested
}
