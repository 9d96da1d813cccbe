"""Moved to render/."""

from .render.trends import outcome as outcome
