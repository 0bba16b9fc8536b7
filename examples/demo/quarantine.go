package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/signet-k8s/signet/test/testbed"
)

const tasks = "tasks"

// quarantineTask plays the kubelet, which restarts each replica and reports how it ended.
func (s *stage) quarantineTask() {
	s.heading("Three replicas of a controller that crashes when a Task tells it to")
	s.kubectl("apply", "-f", "test/isolation/testdata/crd.yaml", "-f", "examples/demo/tasks.yaml")
	s.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "ring/"+tasks)
	var pods []*testbed.Pod
	s.do(func() error {
		program, err := testbed.Build(s.ctx, "./test/isolation/fragile")
		for i := 0; i < 3 && err == nil; i++ {
			var pod *testbed.Pod
			pod, err = s.cluster.RunPod(s.ctx, testbed.PodOptions{
				Namespace: tasks, Name: fmt.Sprint("worker-", i),
				Command: []string{program, "--kubeconfig=" + s.cluster.Kubeconfig, "--ring=" + tasks, "--locks=" + s.cluster.Dir},
			})
			if err == nil {
				pods = append(pods, pod)
			}
		}
		return err
	})
	defer func() {
		for _, pod := range pods {
			s.err = errors.Join(s.err, pod.Stop())
		}
	}()
	s.awaitMembers(tasks, 3)

	s.heading("Create one that does: it is put in quarantine, and the others are served")
	s.kubectl("create", "-f", "examples/demo/poison.yaml")
	s.awaitOutput("poison", "-n", tasks, "get", tasks, "-l", "tasks.signet.dev/quarantine")
	s.awaitMembers(tasks, 3)
	s.kubectl("-n", tasks, "wait", "--for=jsonpath={.status.observedGeneration}=1", "task/harmless")
	s.kubectl("signet", "status", tasks)
	s.do(func() error {
		crashes := 0
		for _, pod := range pods {
			for _, life := range pod.Lives() {
				crashes += strings.Count(life.Log(), "crashing on")
			}
		}
		fmt.Printf("\nCrashes: %d.\n", crashes)
		return nil
	})

	s.heading("Mend it, and it gets another try")
	s.kubectl("-n", tasks, "patch", "task/poison", "--type=merge", "-p", `{"spec": {"does": ""}}`)
	s.kubectl("-n", tasks, "wait", "--for=jsonpath={.status.observedGeneration}=2", "task/poison")
}
