// A heap like a scheduler's, of any size: real pods in an informer's store, each decoded from its own bytes.
// It takes the MiB to fill, prints the bytes of its heap, and stays busy until its input closes.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const podsANode = 30

func pod(number int) *v1.Pod {
	name := fmt.Sprintf("web-6d4cf56db6-%07d", number)
	amounts := v1.ResourceList{"cpu": resource.MustParse("250m"), "memory": resource.MustParse("512Mi")}
	made := v1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: fmt.Sprint("team-", number%200), ResourceVersion: strconv.Itoa(number),
		Labels:          map[string]string{"app": "web", "pod-template-hash": "6d4cf56db6", "tier": "front"},
		Annotations:     map[string]string{"prometheus.io/scrape": "true", "checksum/config": fmt.Sprintf("%064d", number)},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-6d4cf56db6"}},
	}}
	made.Spec.NodeName = fmt.Sprint("node-", number/podsANode)
	made.Spec.Volumes = []v1.Volume{{Name: "token", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "token"}}}}
	made.Spec.Tolerations = []v1.Toleration{{Key: v1.TaintNodeNotReady}, {Key: v1.TaintNodeUnreachable}}
	for _, role := range []string{"main", "proxy"}[:1+number%2] {
		container := v1.Container{Name: role, Image: "example.com/" + role + ":v1.2.3"}
		container.Resources = v1.ResourceRequirements{Requests: amounts, Limits: amounts}
		container.VolumeMounts = []v1.VolumeMount{{Name: "token", MountPath: "/var/run/secrets/token"}}
		for index := range 2 + number%7 {
			container.Env = append(container.Env, v1.EnvVar{Name: fmt.Sprint("SETTING_", index), Value: name})
		}
		made.Spec.Containers = append(made.Spec.Containers, container)
		made.Status.ContainerStatuses = append(made.Status.ContainerStatuses, v1.ContainerStatus{Name: role, Image: container.Image})
	}
	for _, kind := range []v1.PodConditionType{v1.PodScheduled, v1.PodInitialized, v1.ContainersReady, v1.PodReady} {
		made.Status.Conditions = append(made.Status.Conditions, v1.PodCondition{Type: kind, Status: v1.ConditionTrue})
	}
	decoded := &v1.Pod{}
	encoded, err := made.Marshal()
	if err != nil || decoded.Unmarshal(encoded) != nil {
		log.Fatal("a pod cannot be copied")
	}
	return decoded
}

func main() {
	mebibytes, err := strconv.ParseUint(os.Args[1], 10, 32)
	if err != nil {
		log.Fatal(err)
	}
	byNode := func(object any) ([]string, error) { return []string{object.(*v1.Pod).Spec.NodeName}, nil }
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{"node": byNode})
	var stats runtime.MemStats
	debug.SetGCPercent(10) // so that the pods lie close together, and the process is little more than its heap
	count := 0
	for batch := 1000; stats.HeapAlloc < mebibytes<<20; {
		for range batch {
			_ = store.Add(pod(count))
			count++
		}
		runtime.GC()
		runtime.ReadMemStats(&stats)
		batch = 100 + count*(int(mebibytes<<20)-int(stats.HeapAlloc))/int(stats.HeapAlloc)
	}
	debug.FreeOSMemory()
	fmt.Println(stats.HeapAlloc)
	go func() {
		for number := 0; ; number++ {
			_ = store.Update(pod(number % count))
			time.Sleep(20 * time.Millisecond)
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}
