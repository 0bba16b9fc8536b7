apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509: {clientCAFile: /var/lib/pki/ca.crt}
volumePluginDir: /var/lib/volume-plugins
resolvConf: ""

# The kubelet takes the host as it is.
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
failCgroupV1: false
cgroupDriver: cgroupfs

# No image could be pulled again, and the host's free space is not the node's concern.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
localStorageCapacityIsolation: false
