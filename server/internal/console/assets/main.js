// The console's addresses, and the view behind each.
import { ID } from './lib/names.js';
import { route } from './lib/router.js';
import { apiView, newApiView } from './views/api.js';
import { apisView } from './views/apis.js';
import { groupView, newGroupView } from './views/group.js';
import { groupsView } from './views/groups.js';
import { lookupView } from './views/lookup.js';
import { overviewView } from './views/overview.js';
import { policiesView } from './views/policies.js';
import { newPolicyView, policyView } from './views/policy.js';
import { recordView } from './views/record.js';
import { recordsView } from './views/records.js';

route([
  { path: '', section: '', view: overviewView },
  { path: 'policies', section: 'policies', view: policiesView },
  { path: 'new/policy', section: 'policies', view: newPolicyView },
  { path: `policies/${ID}`, section: 'policies', view: policyView },
  { path: 'apis', section: 'apis', view: apisView },
  { path: 'new/api', section: 'apis', view: newApiView },
  { path: `apis/${ID}`, section: 'apis', view: apiView },
  { path: 'apiGroups', section: 'apiGroups', view: groupsView },
  { path: 'new/group', section: 'apiGroups', view: newGroupView },
  { path: `apiGroups/${ID}`, section: 'apiGroups', view: groupView },
  { path: 'lookup', section: 'lookup', view: lookupView },
  { path: 'records', section: 'records', view: recordsView },
  { path: `apis/${ID}/records/[0-9a-f]+`, section: 'records', view: recordView },
]);
