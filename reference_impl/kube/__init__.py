"""The model of kube-scheduler, as of v1.32, with a toggle for each fix."""
