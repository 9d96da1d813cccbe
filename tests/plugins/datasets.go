package main

import (
	"context"
	"hash/crc32"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/kube-scheduler/framework"
	"k8s.io/utils/lru"
)

// datasets prefers the nodes that are near a pod's Dataset, and pins it there while the pod is on its way.
// The bug: unpinning looks the node up first, and gives up if that fails.
type datasets struct {
	base
	sizes     resources
	distances *lru.Cache
	mutex     sync.Mutex
	warm      map[string]time.Time
	pins      map[types.UID]pin
}

type pin struct {
	dataset, node string
	gibibytes     int64
}

const staysWarm = 20 * time.Minute

func init() {
	registerPair("Datasets", func(ctx context.Context, b base) framework.Plugin {
		d := &datasets{
			base: b, sizes: b.watch(ctx, "datasets"), distances: lru.New(2048),
			warm: map[string]time.Time{}, pins: map[types.UID]pin{},
		}
		go wait.UntilWithContext(ctx, d.cool, time.Minute)
		return d
	})
}

func datasetOf(pod *v1.Pod) string { return referredBy(pod, pod.Labels["example.com/dataset"]) }

func (d *datasets) Filter(_ context.Context, _ framework.CycleState, pod *v1.Pod, node framework.NodeInfo) *framework.Status {
	if datasetOf(pod) == "" {
		return nil
	}
	if _, found := d.sizes.number(datasetOf(pod), "gibibytes"); !found {
		return framework.NewStatus(framework.UnschedulableAndUnresolvable, "no such dataset")
	}
	d.distance(datasetOf(pod), node.Node().Name)
	return nil
}

func (d *datasets) Score(_ context.Context, _ framework.CycleState, pod *v1.Pod, node framework.NodeInfo) (int64, *framework.Status) {
	if datasetOf(pod) == "" {
		return 0, nil
	}
	return framework.MaxNodeScore - d.distance(datasetOf(pod), node.Node().Name), nil
}

func (d *datasets) ScoreExtensions() framework.ScoreExtensions { return nil }

func (d *datasets) distance(dataset, node string) int64 {
	key := dataset + "@" + node
	if known, found := d.distances.Get(key); found {
		return known.(int64)
	}
	measured := int64(crc32.ChecksumIEEE([]byte(key)) % 100)
	d.distances.Add(key, measured)
	return measured
}

func (d *datasets) Reserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, node string) *framework.Status {
	if size, found := d.sizes.number(datasetOf(pod), "gibibytes"); found {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.pins[pod.UID] = pin{datasetOf(pod), node, size}
	}
	return nil
}

func (d *datasets) Unreserve(_ context.Context, _ framework.CycleState, pod *v1.Pod, node string) {
	d.unpin(pod, node)
}

func (d *datasets) PostBind(_ context.Context, _ framework.CycleState, pod *v1.Pod, node string) {
	d.unpin(pod, node)
}

func (d *datasets) unpin(pod *v1.Pod, nodeName string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	pinned, found := d.pins[pod.UID]
	if !found {
		return
	}
	node, err := d.handle.SharedInformerFactory().Core().V1().Nodes().Lister().Get(nodeName)
	if err == nil {
		d.warm[pinned.dataset+"@"+node.Labels[v1.LabelTopologyZone]] = time.Now()
	} else if !d.fixed {
		return
	}
	delete(d.pins, pod.UID)
}

func (d *datasets) cool(context.Context) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for key, since := range d.warm {
		if time.Since(since) > staysWarm {
			delete(d.warm, key)
		}
	}
}
