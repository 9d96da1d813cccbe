"""The in-tree plugins that the core models, each with its queueing hints, and a gang plugin."""
