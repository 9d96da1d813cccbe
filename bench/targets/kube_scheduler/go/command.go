package main

import "k8s.io/kubernetes/cmd/kube-scheduler/app"

// WithPlugins wraps the constructor of a scheduler's command, so that it registers the two plugins as well.
// In a user's build, all files but main.go are a package of their own: see overlay.py.
func WithPlugins[Command any](newCommand func(...app.Option) Command) func(...app.Option) Command {
	return func(options ...app.Option) Command {
		ours := []app.Option{app.WithPlugin(holdName, newHold), app.WithPlugin(gangName, newGang)}
		return newCommand(append(ours, options...)...)
	}
}
