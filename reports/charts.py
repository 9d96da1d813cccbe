"""Moved to render/."""

from .render.charts import svg as svg
