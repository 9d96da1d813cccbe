// kube-scheduler with a plugin that runs the cases for each pod that is bound.
package main

import (
	"context"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

const pluginName = "Calibration"

func main() {
	leaks["metric-labels"] = newMetricLabels
	os.Exit(cli.Run(app.NewSchedulerCommand(app.WithPlugin(pluginName, newPlugin))))
}

func newPlugin(_ context.Context, object runtime.Object, _ framework.Handle) (framework.Plugin, error) {
	var args struct {
		Cases string `json:"cases"`
	}
	if err := frameworkruntime.DecodeInto(object, &args); err != nil {
		return nil, err
	}
	return choose(args.Cases)
}

func (c *cases) Name() string { return pluginName }

func (c *cases) PostBind(_ context.Context, _ framework.CycleState, pod *v1.Pod, _ string) {
	c.run(pod.Namespace+"/"+pod.Name, pod)
}

type metricLabels struct{ bindings *metrics.CounterVec }

func newMetricLabels(int) behaviour {
	counter := metrics.NewCounterVec(&metrics.CounterOpts{Name: "calibration_bindings"}, []string{"pod"})
	legacyregistry.MustRegister(counter)
	return &metricLabels{counter}
}

func (c *metricLabels) add(e event) { c.bindings.WithLabelValues(e.name).Inc() }
