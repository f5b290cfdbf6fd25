// Package fakegoogle stands in for Google Cloud in tests, on one loopback port.
//
// Storage is fake-gcs-server. The other APIs are written here, from Google's documents
// and not from the live service. Every request is checked against the discovery
// documents, and every machine really runs, in namespaces with no route out.
//
// The project is that of a new organisation: its default account has no roles until a test grants them.
package fakegoogle
