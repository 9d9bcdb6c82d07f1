package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/onceward/onceward/interceptor/refusal"
)

// state is the catalog as of one revision.
type state struct {
	// revision is how far the store's history has been taken in. version is the last catalog
	// write within it.
	revision, version int64
	// entries holds each kind by id.
	entries map[kind]map[string]*entry
	// users holds, for a policy or a group, the names of the resources that link to it.
	users map[string]map[string]struct{}
	// sorted holds each kind's ids in order, from when a list needs them until they change.
	sorted map[kind][]string
}

func newState() *state {
	return &state{
		entries: map[kind]map[string]*entry{policies: {}, groups: {}, apis: {}},
		users:   map[string]map[string]struct{}{},
		sorted:  map[kind][]string{},
	}
}

func (s *state) get(name string) *entry {
	k := kindOf(name)
	return s.entries[k][k.id(name)]
}

// set puts e in the place of the named resource. A nil e deletes it.
func (s *state) set(name string, e *entry) {
	k, old := kindOf(name), s.get(name)
	if old == nil || e == nil {
		delete(s.sorted, k)
	}
	for _, target := range old.links() {
		if delete(s.users[target], name); len(s.users[target]) == 0 {
			delete(s.users, target)
		}
	}
	for _, target := range e.links() {
		if s.users[target] == nil {
			s.users[target] = map[string]struct{}{}
		}
		s.users[target][name] = struct{}{}
	}
	if e == nil {
		delete(s.entries[k], k.id(name))
	} else {
		s.entries[k][k.id(name)] = e
	}
}

func (e *entry) links() []string {
	if e == nil {
		return nil
	}
	return slices.DeleteFunc([]string{e.policy, e.group}, func(name string) bool { return name == "" })
}

func (s *state) sortedIDs(k kind) []string {
	if s.sorted[k] == nil {
		s.sorted[k] = slices.Sorted(maps.Keys(s.entries[k]))
	}
	return s.sorted[k]
}

// Binding is what applies to one API.
type Binding struct {
	// Policy is nil for an API that passes unchecked.
	Policy *Compiled
	// Source is where the policy is attached: apis/ID or apiGroups/ID.
	Source     string
	MaxRecords int64
}

func (s *state) binding(apiID string) (Binding, error) {
	api := s.entries[apis][apiID]
	if api == nil || api.unusable != nil {
		return Binding{}, misconfigured(string(apis)+apiID, api)
	}
	holder := api
	if api.policy == "" && api.group != "" {
		if holder = s.get(api.group); holder == nil || holder.unusable != nil {
			return Binding{}, misconfigured(api.group, holder)
		}
	}
	if holder.policy == "" {
		return Binding{MaxRecords: api.maxRecords}, nil
	}
	policy := s.get(holder.policy)
	if policy == nil || policy.compiled == nil {
		return Binding{}, misconfigured(holder.policy, policy)
	}
	return Binding{Policy: policy.compiled, Source: holder.name, MaxRecords: api.maxRecords}, nil
}

func misconfigured(name string, e *entry) error {
	if e == nil {
		return refusal.New(refusal.PolicyMisconfigured, fmt.Sprintf("%.80s does not exist", name))
	}
	return refusal.New(refusal.PolicyMisconfigured, fmt.Sprintf("%s is unusable: %v", name, e.unusable))
}
