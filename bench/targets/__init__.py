"""What can be measured: the reference core, a real kube-scheduler, a Python callable."""
