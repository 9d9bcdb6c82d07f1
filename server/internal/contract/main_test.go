package contract

import (
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/store/storetest"
	"github.com/onceward/onceward/server/internal/testkit"
	"github.com/onceward/onceward/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Holds are long unless a case is about their end, so that a slow machine changes no answer.
const policies = `
policies:
  reject:   {displayName: Reject}
  replay:   {displayName: Replay, mode: replay, hold: 10m}
  standard: {displayName: Standard, mode: replay}
  payload:  {displayName: Payload, identifierSource: full-payload}
  field:    {displayName: Field, identifierSource: payload-fields, identifierFields: [order.request_id]}
  pair:     {displayName: Pair, identifierSource: payload-fields, identifierFields: [a, b]}
  optional: {displayName: Optional, keyOptional: true, keyFormat: uuid}
  second:   {displayName: Second, window: 1s}
  keeping:  {displayName: Keeping, releaseOn: [none]}
  scoped:   {displayName: Scoped, mode: replay, hold: 10m, scope: operation}
  strict:   {displayName: Strict, mode: replay, hold: 10m, mismatchStatus: 422}
  servers:  {displayName: Servers, mode: replay, hold: 10m, releaseOn: [5xx]}
  freeing:  {displayName: Freeing, mode: replay, hold: 10m, releaseOn: [4xx, 5xx], onAbandoned: retry}
  brief:    {displayName: Brief, mode: replay, hold: 1s}
  retrying: {displayName: Retrying, mode: replay, hold: 1s, onAbandoned: retry}
  patient:  {displayName: Patient, mode: replay, hold: 10m, wait: 60s}
  hasty:    {displayName: Hasty, mode: replay, hold: 10m, wait: 1s}
  shadow:   {displayName: Shadow, mode: replay, hold: 10m, wait: 60s, shadow: true}
apiGroups:
  shop: {policy: reject}
apis:
  open: {}
  member:   {group: shop}
  override: {group: shop, policy: replay}
  reject:   {policy: reject}
  replay:   {policy: replay}
  standard: {policy: standard}
  payload:  {policy: payload}
  field:    {policy: field}
  pair:     {policy: pair}
  optional: {policy: optional}
  second:   {policy: second}
  keeping:  {policy: keeping}
  scoped:   {policy: scoped}
  strict:   {policy: strict}
  servers:  {policy: servers}
  freeing:  {policy: freeing}
  brief:    {policy: brief}
  retrying: {policy: retrying}
  patient:  {policy: patient}
  hasty:    {policy: hasty}
  shadow:   {policy: shadow}
`

// startReplica runs a server on the etcd at endpoint, or on an embedded one if that is empty.
func startReplica(t *testing.T, endpoint string, adjust ...func(*server.Config)) *server.Server {
	t.Helper()
	cfg := server.Config{Policies: []byte(policies)}
	if endpoint != "" {
		cfg.Etcd.Endpoints = []string{endpoint}
	}
	for _, change := range adjust {
		change(&cfg)
	}
	return servertest.StartConfig(t, cfg)
}

func startPair(t *testing.T) (a, b *server.Server) {
	etcd := storetest.StartEtcd(t)
	return startReplica(t, etcd.Endpoint), startReplica(t, etcd.Endpoint)
}

type contractCase struct {
	name string
	run  func(*caller)
}

// Each of these breaks an etcd of its own.
var etcdFaults = []contractCase{
	{"with etcd gone every call is refused", etcdGone},
	{"a window outlives an etcd restart and still ends", etcdRestarts},
	{"a claim committed unanswered survives its resend to another replica", resendToAnotherReplica},
	{"an unanswered check with no attemptId is undone", unansweredIsUndone},
	{"a late write cannot bring a freed claim back", lateWriteAfterRelease},
	{"a write whose reply is lost is recognised", lostWriteReplies},
}

// The slow cases come first, so that the others run while they wait.
var table = []contractCase{
	{"a vanished worker leaves the outcome unknown", workerVanishes},
	{"one retry takes over a lapsed claim", takeover},
	{"a hold keeps a record past its window", holdOutlastsWindow},
	{"a window ends on time, and duplicates do not extend it", windowEnds},
	{"a duplicate waits no longer than it may", waitingEnds},
	{"a waiting duplicate gets the response", waitingIsAnswered},
	{"one waiting duplicate runs after a release", waitingTakesOver},
	{"another request waits too, and runs if the original is released", anotherRequestWaits},
	{"unknown outcomes are listed for all APIs, and found by operation id", unknownOutcomes},

	{"only POST and PATCH are checked", methods},
	{"an API's own policy wins, and one with none passes", policyChoice},
	{"a slip in the call is an error, never a pass", misconfiguration},
	{"a claim says what its caller needs", grants},
	{"identity is API, client and identifier", identityParts},
	{"releaseOn frees and all else keeps", releaseOn},
	{"limits refuse with no claim", limits},
	{"a capped API still answers its duplicates", cappedAPI},
	{"editing policies forgets nothing", policyEdits},
	{"an edit that reads other headers holds from the next check", headerEdits},
	{"header keys", headerKeys},
	{"optional UUID keys", optionalKeys},
	{"full payloads compare as JSON values", fullPayloads},
	{"payload fields", payloadFields},

	{"one replica replays what another completed", replayAcrossReplicas},
	{"a mismatch is reported before any other state", mismatchFirst},
	{"one key on two operations", operations},
	{"queries and forms compare by their fields", queriesAndForms},
	{"uploads compare by their parts", uploads},
	{"headers of one caller or moment are not replayed", storedHeaders},
	{"empty and binary responses replay", unusualBodies},
	{"a response comes in an encoding that the retry accepts", encodings},
	{"a response past the limit completes without its body", largeResponses},
	{"an owner can report an unknown outcome", reportedUnknown},
	{"the operation id lasts while its work is in doubt", operationIDs},
	{"a recovered run that fails leaves the outcome unknown", recoveredRunFails},

	{"the first settlement is final", settlementIsFinal},
	{"a token frees only its own claim", tokens},
	{"a resent check gets the same claim", resends},
	{"a release by attempt never claims, and stops late copies", releaseByAttempt},
	{"a released record goes soon, unless its operation id is in doubt", releasedRecordsGo},
	{"a takeover that never started is handed back", handBack},
	{"shadow mode refuses and replays nothing", shadowMode},

	{"explain says what a check would get, and claims nothing", explaining},
	{"records list by state, in pages", listing},
	{"an operator resolves by compare-and-swap", resolving},
	{"an operator frees or corrects a completed record", correcting},
	{"a lookup by key answers for a true retry", lookingUp},
	{"erasing drops the response and keeps the marker", erasing},
}

func TestContract(t *testing.T) {
	a, b := startPair(t)
	cases := table
	if !testing.Short() {
		cases = append(etcdFaults, table...)
	}
	runTable(t, cases, a, b)
}

func TestContractOnPostgres(t *testing.T) {
	testkit.Slow(t)
	url := storetest.PostgresURL(t)
	onPostgres := func(cfg *server.Config) { cfg.PostgresURL = url }
	runTable(t, table, startReplica(t, "", onPostgres), startReplica(t, "", onPostgres))
}

func runTable(t *testing.T, table []contractCase, a, b *server.Server) {
	// Most of the time goes in waiting, so more cases run at once than t.Parallel would allow.
	var running sync.WaitGroup
	places := make(chan struct{}, 9)
	for _, row := range table {
		for _, over := range transports {
			places <- struct{}{}
			running.Go(func() {
				defer func() { <-places }()
				t.Run(row.name+"/"+string(over), func(t *testing.T) {
					c := connect(t, over, a)
					c.other = b
					row.run(c)
				})
			})
		}
	}
	running.Wait()
}
