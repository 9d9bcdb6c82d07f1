// Package contract holds only tests. They run real servers, and hold them to what the manual
// promises over gRPC, REST and the pipeline alike.
package contract
