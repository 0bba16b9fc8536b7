package member

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/member/terminationlog"
)

// A Deployment's Pod is named <Deployment>-<template hash>-<random>, and both parts use this alphabet.
var templateHash = regexp.MustCompile(`.-([bcdfghjklmnpqrstvwxz2456789]{6,10})-[bcdfghjklmnpqrstvwxz2456789]{5}$`)

// Kubernetes cuts a generated name to this length, which ends in five random characters.
const longestName, randomLength = 63, 5

// revisionOf returns what the Pods of one ReplicaSet have in common, or nothing for any other Pod. In a name that has
// been cut, the template hash is short or missing. What is left of it and the program itself then stand in for it.
func revisionOf(pod string, program func() string) string {
	if hash := templateHash.FindStringSubmatch(pod); hash != nil {
		return hash[1]
	}
	if len(pod) != longestName {
		return ""
	}
	digest := sha256.Sum256([]byte(pod[:longestName-randomLength] + program()))
	return hex.EncodeToString(digest[:5])
}

// programID is the same in all containers of one image.
func programID() string {
	path, _ := os.Executable() // Stat fails too.
	file, err := os.Stat(path)
	if err != nil {
		return ""
	}
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprint(file.Size(), file.ModTime().Unix(), build)
}

// podName returns the name of the Pod that this process runs in, or nothing outside one.
func podName() string {
	if name := os.Getenv("POD_NAME"); name != "" || os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return name
	}
	host, _ := os.Hostname() // Without a name the member only goes without early failover.
	return cmp.Or(os.Getenv("HOSTNAME"), host)
}

// identity returns the annotations that say where the member runs, which version it is, and what share it asks for.
func (o Options) identity() map[string]string {
	annotations := map[string]string{}
	pod, revision := podName(), cmp.Or(o.Revision, os.Getenv("SIGNET_REVISION"))
	revision = cmp.Or(revision, revisionOf(pod, programID))
	if pod != "" {
		annotations[v1alpha1.AnnotationPod] = pod
	}
	if revision != "" {
		annotations[v1alpha1.AnnotationRevision] = revision
	}
	if o.Pool != "" {
		annotations[v1alpha1.AnnotationPool] = o.Pool
	}
	if o.Weight != 0 {
		annotations[v1alpha1.AnnotationWeight] = strconv.Itoa(o.Weight)
	}
	return annotations
}

// loggedLease is a Lease that the termination log names.
type loggedLease struct {
	log  *terminationlog.Log
	name string
}

// recordInTerminationLog lets the coordinator learn from the kubelet that the holder of a Lease has died.
func (m *Member) recordInTerminationLog(leaseName string) error {
	if m.opts.DisableTerminationLog || podName() == "" {
		return nil
	}
	log, err := terminationlog.Open(cmp.Or(os.Getenv("SIGNET_TERMINATION_LOG"), corev1.TerminationMessagePathDefault))
	if log == nil {
		return err
	}
	m.RecordWork(nil)
	m.logged.Store(&loggedLease{log, leaseName})
	return log.AddLease(leaseName, m.opts.NamesWork)
}

// RecordWork names the member's reconciles in the termination log, if it has one.
func (m *Member) RecordWork(work []activity.Work) {
	if logged := m.logged.Load(); logged != nil && m.opts.NamesWork {
		_ = logged.log.SetWork(logged.name, work) // A file that cannot be written was reported on joining.
	}
}
