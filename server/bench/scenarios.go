package main

import (
	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const (
	manyCallers   = 64
	repeatedKeys  = 2000
	largeResponse = 64 << 10
	manyAPIs      = 10_000
)

// headlines are what the quick run's ratios need.
var headlines = []scenario{
	{"onceward/reject", manyCallers, inProcess(rejectAPI, 0)},
	{"onceward/replay", manyCallers, inProcess(replayAPI, 0)},
	{"fiber/first", manyCallers, onFiber(syncAlways, role{})},
	{"onceward-fiber/replay", manyCallers, shopOn(role{Kind: "fiber-app"}, replayAPI)},
	{"onceward-fiber/reject", manyCallers, shopOn(role{Kind: "fiber-app"}, rejectAPI)},
	{"onceward-fiber/replay-remote", manyCallers, remote(role{Kind: "fiber-app"})},
	{"onceward/replay-remote", manyCallers, remote(role{Kind: "app"})},
	{"onceward/duplicates", manyCallers, repeating(repeatedKeys, 100, inProcess(replayAPI, 0))},
	{"fiber/duplicates", manyCallers, repeating(repeatedKeys, 100, onFiber(syncAlways, role{}))},
	{"onceward-fiber/duplicates", manyCallers, repeating(repeatedKeys, 100, shopOn(role{Kind: "fiber-app"}, replayAPI))},
	{"onceward/lone", 1, inProcess(replayAPI, 0)},
	{"fiber/lone", 1, onFiber(syncAlways, role{})},
	{"onceward/claims-unary", manyCallers, claimsOn(role{Kind: "service"}, unary)},
	{"textbook-etcd/claims-unary", manyCallers, claimsOn(role{Kind: "textbook"}, unary)},
	{"postgres/claims", manyCallers, postgresClaims},
	{"onceward/claims", manyCallers, claimsOn(role{Kind: "service"}, pipelined)},
	{"onceward/replay-network", manyCallers, remote(role{Kind: "app", Delay: tripDelay})},
	{"fiber/network", manyCallers, onFiber(syncAlways, role{Delay: tripDelay})},
	{"onceward/replay-postgres", manyCallers, onPostgres(role{Kind: "app"})},
	{"postgres/table", manyCallers, onPostgres(role{Kind: "table"})},
}

var otherPaths = []scenario{
	{"onceward/claims-million", manyCallers, claimsAmongMillion},
	{"onceward/claims-10000-apis", manyCallers, claimsOverManyAPIs},
	{"onceward/claims-rest", manyCallers, claimsOverREST},
	{"onceward/claims-cluster", manyCallers, claimsOnCluster},
	{"onceward/duplicates-postgres", manyCallers, repeating(repeatedKeys, 100, onPostgres(role{Kind: "app"}))},
	{"postgres/table-duplicates", manyCallers, repeating(repeatedKeys, 100, onPostgres(role{Kind: "table"}))},
	{"onceward/lone-postgres", 1, onPostgres(role{Kind: "app"})},
	{"postgres/table-lone", 1, onPostgres(role{Kind: "table"})},
	{"onceward/replay-grpc", manyCallers, throughInterceptor},
	{"onceward/replay-proxy", manyCallers, throughProxy},
	{"onceward/hot-key", manyCallers, repeating(1, 100, inProcess(replayAPI, 0))},
	{"fiber/hot-key", manyCallers, repeating(1, 100, onFiber(syncAlways, role{}))},
	{"onceward/half-duplicates", manyCallers, repeating(repeatedKeys, 50, inProcess(replayAPI, 0))},
	{"fiber/half-duplicates", manyCallers, repeating(repeatedKeys, 50, onFiber(syncAlways, role{}))},
	{"onceward/64KiB", manyCallers, inProcess(replayAPI, largeResponse)},
	{"fiber/64KiB", manyCallers, onFiber(syncAlways, role{ResponseBytes: largeResponse})},
	{"onceward-fiber/25-headers", manyCallers, fromBrowsers(shopOn(role{Kind: "fiber-app"}, replayAPI))},
	{"onceward-fiber/25-headers-remote", manyCallers, fromBrowsers(remote(role{Kind: "fiber-app"}))},
	{"fiber/25-headers", manyCallers, fromBrowsers(onFiber(syncAlways, role{}))},
	{"fiber/local-lock", manyCallers, onFiber(syncAlways, role{LocalLock: true})},
	{"fiber/no-fsync", manyCallers, onFiber(syncNever, role{})},
	{"fiber/local-lock-no-fsync", manyCallers, onFiber(syncNever, role{LocalLock: true})},
	{"net-http/unguarded", manyCallers, unguarded},
}

type starter = func(*rig) (*workload, error)

func repeating(keys, percent int64, start starter) starter {
	return func(r *rig) (*workload, error) {
		w, err := start(r)
		if err != nil {
			return nil, err
		}
		return w.repeating(r.ctx, keys, percent)
	}
}

func fromBrowsers(start starter) starter {
	return func(r *rig) (*workload, error) {
		r.headers = browserHeaders
		return start(r)
	}
}

// shopOn posts orders to a role that serves the shop.
func shopOn(settings role, api string) starter {
	return func(r *rig) (*workload, error) {
		app, err := r.serve(settings)
		return r.orders(app.HTTP, api, app), err
	}
}

func inProcess(api string, responseBytes int) starter {
	return shopOn(role{Kind: "app", ResponseBytes: responseBytes}, api)
}

func remote(app role) starter {
	return func(r *rig) (*workload, error) {
		service, err := r.serve(role{Kind: "service"})
		if err != nil {
			return nil, err
		}
		app.Backend = []string{service.GRPC}
		return shopOn(app, replayAPI)(r)
	}
}

func onFiber(sync string, settings role) starter {
	return func(r *rig) (*workload, error) {
		redis, err := r.startRedis(sync)
		if err != nil {
			return nil, err
		}
		settings.Kind, settings.Backend = "fiber", []string{redis}
		return shopOn(settings, replayAPI)(r)
	}
}

func claimsOn(server role, via transport) starter {
	return func(r *rig) (*workload, error) {
		service, err := r.serve(server)
		if err != nil {
			return nil, err
		}
		return r.claims(service.GRPC, via)
	}
}

func claimsOverManyAPIs(r *rig) (*workload, error) {
	service, err := r.serve(role{Kind: "service", APIs: manyAPIs})
	if err != nil {
		return nil, err
	}
	return r.claims(service.GRPC, pipelined, func(request *pb.CheckAndClaimRequest, serial int64) {
		request.Api = "apis/" + numberedAPI(serial%manyAPIs)
	})
}

func claimsOverREST(r *rig) (*workload, error) {
	service, err := r.serve(role{Kind: "service"})
	return r.restClaims(service.HTTP), err
}

func claimsOnCluster(r *rig) (*workload, error) {
	endpoints, err := r.startCluster()
	if err != nil {
		return nil, err
	}
	return claimsOn(role{Kind: "service", Backend: endpoints}, pipelined)(r)
}

func throughInterceptor(r *rig) (*workload, error) {
	app, err := r.serve(role{Kind: "app"})
	if err != nil {
		return nil, err
	}
	return r.payments(app)
}

func throughProxy(r *rig) (*workload, error) {
	backend, err := r.serve(role{Kind: "backend"})
	if err != nil {
		return nil, err
	}
	service, err := r.serve(role{Kind: "service", Upstream: backend.HTTP})
	return r.orders(service.Proxy, replayAPI, backend), err
}

func unguarded(r *rig) (*workload, error) {
	backend, err := r.serve(role{Kind: "backend"})
	w := r.orders(backend.HTTP, replayAPI, backend)
	w.unguarded = true
	return w, err
}
