package policy

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server/internal/store/storetest"
)

func TestListsPageThroughChanges(t *testing.T) {
	svc := openReplica(t, storetest.Embedded(t))
	mustApply(t, svc, `policies:
  a: {displayName: P, tags: [eu, pay]}
  b: {displayName: P, tags: [eu]}
  c: {displayName: P, tags: [pay, eu]}
  d: {displayName: P, tags: [eu, pay]}
  e: {displayName: P, tags: [eu, pay]}
  f: {displayName: P}`)
	req := &pb.ListPoliciesRequest{PageSize: 2, Tag: []string{"pay", "eu", ""}}
	var pages []string
	for {
		page, err := svc.ListPolicies(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		last := page.Policies[len(page.Policies)-1].Name
		pages = append(pages, page.Policies[0].Name+" "+last)
		if req.PageToken = page.NextPageToken; req.PageToken == "" {
			break
		}
		if _, err := svc.ListApis(t.Context(), &pb.ListApisRequest{PageToken: req.PageToken}); faultyField(err) != "pageToken" {
			t.Errorf("another list's token: %v", err)
		}
		_, err = svc.DeletePolicy(t.Context(), &pb.DeletePolicyRequest{Name: last})
		wantCode(t, err, codes.OK)
	}
	if want := []string{"policies/a policies/c", "policies/d policies/e"}; !slices.Equal(pages, want) {
		t.Errorf("got %q, want %q", pages, want)
	}
}

func TestPageSize(t *testing.T) {
	for requested, want := range map[int32]int{0: 50, 1: 1, 1000: 1000, 5000: 1000} {
		if got, err := PageSize(requested); got != want || err != nil {
			t.Errorf("%d: got %d, %v", requested, got, err)
		}
	}
	if _, err := PageSize(-1); faultyField(err) != "pageSize" {
		t.Errorf("got %v", err)
	}
}

func TestAnEmptyMaskWritesTheFieldsThatAreSet(t *testing.T) {
	svc := openShop(t)
	got, err := svc.UpdatePolicy(t.Context(), &pb.UpdatePolicyRequest{Policy: &pb.Policy{Name: "policies/payments", MismatchStatus: 422}})
	if err != nil || got.MismatchStatus != 422 || got.Window.GetAmount() != 2 {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = svc.UpdatePolicy(t.Context(), &pb.UpdatePolicyRequest{})
	wantCode(t, err, codes.InvalidArgument)
	_, err = svc.UpdateApi(t.Context(), &pb.UpdateApiRequest{})
	wantCode(t, err, codes.InvalidArgument)
}

func TestRacingWritersOnTwoReplicasHaveOneWinner(t *testing.T) {
	st := storetest.Embedded(t)
	replicas := []*Service{openReplica(t, st), openReplica(t, st)}
	winners := func(write func(svc *Service, i int) error) int32 {
		var won atomic.Int32
		var writers sync.WaitGroup
		for i, svc := range replicas {
			writers.Go(func() {
				if write(svc, i) == nil {
					won.Add(1)
				}
			})
		}
		writers.Wait()
		return won.Load()
	}
	for round := range 10 {
		id := fmt.Sprint("r", round)
		mustApply(t, replicas[0], fmt.Sprintf("policies: {%s: {displayName: P}}\napis: {%[1]s: {}}", id))
		read, err := replicas[1].GetPolicy(t.Context(), &pb.GetPolicyRequest{Name: "policies/" + id})
		if err != nil {
			t.Fatal(err)
		}
		if won := winners(func(svc *Service, i int) error {
			_, err := svc.UpdatePolicy(t.Context(), &pb.UpdatePolicyRequest{Policy: &pb.Policy{Name: read.Name, Etag: read.Etag, DisplayName: fmt.Sprint(i)}})
			return err
		}); won != 1 {
			t.Errorf("%d updates passed with one etag", won)
		}
		if won := winners(func(svc *Service, i int) (err error) {
			if i == 0 {
				_, err = svc.AttachPolicy(t.Context(), &pb.AttachPolicyRequest{Name: read.Name, Target: "apis/" + id})
			} else {
				_, err = svc.DeletePolicy(t.Context(), &pb.DeletePolicyRequest{Name: read.Name})
			}
			return err
		}); won != 1 {
			t.Errorf("%d of attach and delete passed", won)
		}
	}
}

func TestLookupDoesNotAllocate(t *testing.T) {
	svc := openShop(t)
	if allocations := testing.AllocsPerRun(10_000, func() { _, _ = svc.catalog.Lookup("orders") }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkCreateApi(b *testing.B) {
	svc := openShop(b)
	for i := 0; b.Loop(); i++ {
		if _, err := svc.CreateApi(b.Context(), &pb.CreateApiRequest{ApiId: fmt.Sprint("a", i), Api: &pb.Api{Group: "shop"}}); err != nil {
			b.Fatal(err)
		}
	}
}
