package main

import "context"

func (g *gang) EventsToRegister(context.Context) ([]ClusterEventWithHint, error) {
	return g.events(), nil
}
