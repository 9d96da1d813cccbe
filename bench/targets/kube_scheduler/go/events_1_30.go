package main

func (g *gang) EventsToRegister() []ClusterEventWithHint { return g.events() }
