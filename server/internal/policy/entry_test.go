package policy

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/store"
	"github.com/onceward/onceward/server/internal/store/storetest"
)

// The files in testdata are what format 1 put in etcd. Every later version must read them.
func TestGoldenDocuments(t *testing.T) {
	for _, golden := range []struct {
		file, name string
		manual     linkSet
		want       proto.Message
	}{
		{"policy-v1.bin", "policies/p", 0, policyJSON(t, `{"displayName":"Payments","tags":["eu"],"mode":"MODE_REPLAY",
			"identifierSource":"IDENTIFIER_SOURCE_PAYLOAD_FIELDS","identifierFields":["payment.id"],"window":{"amount":2,"unit":"TIME_UNIT_DAYS"},
			"releaseOn":["429","5xx"],"scope":"SCOPE_OPERATION","keyOptional":true,"keyFormat":"KEY_FORMAT_UUID","mismatchStatus":422,
			"hold":"45s","onAbandoned":"ON_ABANDONED_RETRY","wait":"2s","shadow":true}`)},
		{"api-v1.bin", "apis/a", groupLink, &pb.Api{Group: "apiGroups/g", Policy: "policies/p", MaxRecords: 1000}},
		{"group-v1.bin", "apiGroups/g", policyLink, &pb.ApiGroup{Policy: "policies/p"}},
	} {
		value, err := os.ReadFile(filepath.Join("testdata", golden.file))
		if err != nil {
			t.Fatal(err)
		}
		e := readEntry(store.Document{Name: golden.name, Value: value})
		if e.unusable != nil || e.manual != golden.manual {
			t.Fatalf("%s: got %+v", golden.file, e)
		}
		wantEqual(t, e.content(), golden.want)
		if doc, err := e.document(); err != nil || !bytes.Equal(doc.Value[:2], value[:2]) || !e.sameAs(readEntry(doc)) {
			t.Errorf("%s is written as %x, %v", golden.file, doc.Value, err)
		}
	}
}

func TestUnreadableDocumentsNeverPass(t *testing.T) {
	st := storetest.Embedded(t)
	svc := openReplica(t, st)
	mustApply(t, svc, shopFile)
	overwrite := func(name string, value []byte) {
		version, _ := st.CatalogVersion(t.Context())
		if _, err := st.WriteCatalog(t.Context(), version, []store.Document{{Name: name, Value: value}}); err != nil {
			t.Fatal(err)
		}
		if err := svc.catalog.catchUp(t.Context(), storeTimeout); err != nil {
			t.Fatal(err)
		}
	}
	overwrite("quotas/later", []byte{9})
	for _, name := range []string{"policies/orders", "apiGroups/shop", "apis/orders"} {
		intact, _ := svc.catalog.state.get(name).document()
		for damage, value := range map[string][]byte{
			"a newer format":   append([]byte{2}, intact.Value[1:]...),
			"an unknown field": append(bytes.Clone(intact.Value), 0xf8, 0x01, 0x01),
			"a cut":            intact.Value[:5],
			"no content":       {1},
		} {
			overwrite(name, value)
			if _, err := svc.catalog.Lookup("orders"); refusal.ReasonOf(err) != refusal.PolicyMisconfigured {
				t.Errorf("%s with %s: got %v", name, damage, err)
			}
			wantBound(t, svc, "payments", "policies/payments")
			_, err := applyFile(t, svc, shopFile)
			wantCode(t, err, codes.FailedPrecondition)
		}
		overwrite(name, intact.Value)
	}

	overwrite("policies/orders", []byte{2})
	overwrite("apis/open", []byte{2})
	_, err := svc.DeleteApi(t.Context(), &pb.DeleteApiRequest{Name: "apis/open"})
	wantCode(t, err, codes.FailedPrecondition)
	repair := &pb.UpdatePolicyRequest{Policy: &pb.Policy{Name: "policies/orders", DisplayName: "Orders"}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"*"}}}
	_, err = svc.UpdatePolicy(t.Context(), repair)
	wantCode(t, err, codes.FailedPrecondition)

	listed, err := svc.ListPolicies(t.Context(), &pb.ListPoliciesRequest{})
	if err != nil {
		t.Fatal(err)
	}
	repair.Policy.Etag = listed.Policies[0].Etag
	_, err = svc.UpdatePolicy(t.Context(), repair)
	wantCode(t, err, codes.OK)
	wantBound(t, svc, "orders", "policies/orders from apiGroups/shop")
}
