package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/kube-scheduler/framework"
)

func init() {
	leaking["SeriesPerPod"] = func(context.Context, framework.Handle) behaviour {
		bindings := metrics.NewCounterVec(&metrics.CounterOpts{Name: "plugin_bindings_total"}, []string{"node", "pod"})
		legacyregistry.MustRegister(bindings)
		return counting{bindings}
	}
}

type counting struct{ bindings *metrics.CounterVec }

func (c counting) bound(pod *v1.Pod, node string) { c.bindings.WithLabelValues(node, pod.Name).Inc() }
