"""Moved to render/."""

from .render.markup import *  # noqa: F403
