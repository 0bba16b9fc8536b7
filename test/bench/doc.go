//go:build bench

// Command bench measures Signet beside a baseline for each case, on a real control plane, and
// prints the ratios. It reads /proc, so it needs Linux. docs/performance.md has the results.
//
//	make bench BENCH_FLAGS='-cases=admission,usual,large -docs=docs'  # about 40 minutes; the first table and the chart
//	make bench BENCH_FLAGS='-cases=edits,edits-large -docs=docs'      # about 3 and 4
//	make bench BENCH_FLAGS='-cases=placement,families -docs=docs'     # about 4 and 5
//	make bench BENCH_FLAGS='-cases=reads -docs=docs'                  # about 4
//	make bench BENCH_FLAGS='-cases=launcher -docs=docs'               # about 5
//	make bench BENCH_FLAGS=-profiles=bin/profiles                     # also saves pprof profiles
//
// # Admission, usual and large
//
//   - The usual size is 10,000 ConfigMaps of 1 KB, each with one Secret, 1,000 to a namespace, on a Leases ring
//     with 360 partitions and three members. Each member is a process.
//   - A join adds a fourth member, and is timed from its Lease. A leave is timed from the SIGTERM. A rolling
//     update is three of each in turn, summed. Each ends when every member works on its share, which is before
//     it has reconciled what it gained. A kill comes just after a renewal, the worst moment.
//   - Relabelling makes the same changes on an unpaced Named ring, until it reports Backfilled.
//   - "Only listing" is the work that no handover can avoid: a plain client lists what each member gained.
//   - One more leave is made just as the API server is told to collect its garbage. The other changes meet
//     a collection only by chance.
//   - The fixed answer is what admission would cost if stamping were free.
//   - Writes are the API server's own count of requests, without the dry runs that probe the webhook.
//   - CPU is the whole process's, for one request at a time over HTTP/1.1. Create latency is over 10,000
//     requests on each side, sent in turn.
//   - Heap is what is live after a collection, less that of a controller that caches nothing.
//
// # Reads
//
//   - The objects are those of the usual size. Four members start one after another, beside the same program unsharded.
//   - Requests are those for ConfigMaps and Secrets other than watches, while 1,000 ConfigMaps are edited once each.
//
// # Edits
//
//   - The objects are ConfigMaps of 1 KB, and every fourth owns a Secret. Three members have five workers each,
//     100 ms a reconcile and a lease of 15 s. A baseline is the same program with the named features off.
//   - Each second, 25 ConfigMaps and 25 Secrets are edited. An edit is timed from before its request to the start
//     of the first reconcile that reads it from the cache.
//   - A rolling update with a surge starts a member, waits for the table to settle and 2 s more, stops an old one,
//     and waits again and 5 s more, three times. So its p99 includes edits made while a partition had no worker.
//     One without a surge stops the old member first, and has no pauses and no edits.
//   - Timing ends 30 s after the last edit, and "at least" means that some were still waiting. The run fails
//     unless every edit is then reconciled, and every object by the member that gained it.
//   - The restarted container has no termination line, since only then does its dead Lease stand.
//   - The crash-looping Pod has one healthy peer. It lives 2 s and restarts after 0.5 s, sooner than a kubelet
//     would let it.
//
// # Launcher
//
//   - The child is a controller-runtime program that knows nothing of Signet, with five workers and the default queue.
//     Each replica is a signet-run process with --child-metrics and the flags in its row.
//   - The objects and the edits are as in Edits, and the edits go on during every measurement. Three replicas share
//     1,000 ConfigMaps. Every reconcile takes 10 ms, and then 100 ms, whether or not the object has changed.
//   - Scaling goes to four replicas and back. A rolling update has a surge, and its row names the old replicas'
//     flags. Each step ends when every child has reconciled all that it gained, but lasts at least 5 s, or 2 s for a
//     surge's join.
//   - The child's own start is the median of five without the launcher, from before the process to its first reconcile.
//   - A reconcile is aborted if its context ends first, or its process does. Those of the one replica that is killed
//     are not counted.
//   - Reads and memory have 10,000 ConfigMaps. For the reads the benchmark takes the kubeconfig of a launcher that has
//     every partition, and uses client-go through it and directly in turn. Decoding is included. Each figure is the
//     median of five lists, or of 500 events, which are timed from before the write.
//   - Memory is the launcher's peak resident size, plus the pages of its watchdog that are not the binary's. It starts
//     with every partition, loses half under --on-loss=forget, and gains them again.
//
// # Placement
//
//   - 1,000 tenants have one object each, which is reconciled once a second. That takes 600 ms for the busiest,
//     and a kth of it for the kth. Noise varies each reconcile by up to half, and stays on for the later rows.
//   - Members have eight workers and a lease of 6 s, and the Ring's interval is 3 s. Loads come from the table and
//     the known costs, not from the members' reports. "Before" is equal numbers of partitions, or the table before
//     the shift.
//
// # Families
//
//   - Each owner is a Deployment with a finalizer and two ConfigMaps of 1 KB, beside one ConfigMap with no owner,
//     at the default --backfill-rate. The figure for 40 owners is the median of three rounds.
//   - A relay on loopback counts the server's requests and the uncompressed bytes of their answers, watches
//     included, until the server is at rest again. Leases and probes are left out.
package main
