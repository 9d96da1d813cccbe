"""Deterministic models of kube-scheduler and YuniKorn, with one toggle per upstream fix."""
