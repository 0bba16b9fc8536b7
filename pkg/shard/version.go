package shard

import "sigs.k8s.io/controller-runtime/pkg/manager"

// A replace line can put an older controller-runtime under this package, which is not tested on one.
// This method is new in v0.23, so that build fails.
var _ = manager.Manager.GetEventRecorder // Signet needs controller-runtime v0.23 or newer.
