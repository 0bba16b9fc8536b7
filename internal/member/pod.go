package member

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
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

// recordInTerminationLog lets the coordinator learn from the kubelet that the holder of a Lease has died.
// It appends, because one process can be a member of several Rings.
func (o Options) recordInTerminationLog(leaseName string) error {
	if o.DisableTerminationLog || podName() == "" {
		return nil
	}
	// The kubelet makes the file. One that this process made would never be read.
	log, err := os.OpenFile(cmp.Or(os.Getenv("SIGNET_TERMINATION_LOG"), corev1.TerminationMessagePathDefault),
		os.O_WRONLY|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// The kubelet may put text of its own before the file's, and the line must stand alone.
	_, err = log.WriteString("\n" + v1alpha1.TerminationLine(leaseName) + "\n")
	return errors.Join(err, log.Close())
}
