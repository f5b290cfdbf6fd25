package store

// PartDir is a bucket's folder of things on their way, such as the parts of an upload. gc frees what stays there.
const PartDir = "parts"
