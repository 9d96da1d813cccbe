"""The harness: command line, targets, probes, verdict and runner."""
