// The scheduler of the target kube-src: upstream's command, with two plugins.
//
// Kubernetes moves and changes the plugin interfaces between releases. A file named FAMILY_1_N.go adapts to
// them from release 1.N on, until the next file of its family takes over. plugin.py picks the files.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
)

func main() {
	os.Exit(cli.Run(WithPlugins(app.NewSchedulerCommand)()))
}
