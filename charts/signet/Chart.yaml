apiVersion: v2
name: signet
description: Stamps Kubernetes objects with a partition, an owner and a finalizer, so that controllers can run as many active replicas.
type: application
version: 0.3.0
appVersion: v0.3.0
kubeVersion: ">=1.34.0-0"
