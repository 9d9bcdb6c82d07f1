// Package policy keeps the catalog of policies, APIs and groups: their defaults and rules, the
// copy that each replica follows, the service that edits it and the file that declares it.
package policy
