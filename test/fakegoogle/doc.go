// Package fakegoogle simulates Google Cloud for tests.
//
// It is written from Google's documents and not from the live service, and shares no types with
// the product. Every request is checked against the discovery documents.
//
// A cloud from Start listens on one loopback port, and every machine of it really runs, in namespaces
// with no route out. With the tag e2e, its objects are kept by fake-gcs-server. A cloud from
// StartInMemory has no port and runs nothing, and is for the quick tests.
//
// The project is that of a new organisation: its default account has no roles until a test grants them.
package fakegoogle
