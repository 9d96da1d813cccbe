package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

func (h *hold) PreBindPreFlight(ctx context.Context, _ CycleState, pod *v1.Pod, _ string) (*fwk.PreBindPreFlightResult, *Status) {
	return nil, h.preFlight(ctx, pod)
}
