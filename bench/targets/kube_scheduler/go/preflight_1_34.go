package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

func (h *hold) PreBindPreFlight(ctx context.Context, _ CycleState, pod *v1.Pod, _ string) *Status {
	return h.preFlight(ctx, pod)
}
