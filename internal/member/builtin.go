package member

// Builtin has the options that only the Signet server sets, for its member of a Builtin ring.
type Builtin struct {
	// Namespace is the server's, and holds the member's Lease.
	Namespace string
	// LeaseAnnotations returns annotations to keep on that Lease. It is called at each renewal and must not block.
	// An empty value removes one. It cannot change those of the protocol.
	LeaseAnnotations func() map[string]string
}

// Server is implemented by the manager that the Signet server passes to shard.New. No other program can name Builtin,
// so these options stay out of the library's API.
type Server interface{ Builtin() Builtin }
