"""Plots and heatmaps in terminal cells.

textual-plot (0.10) has neither logarithmic axes nor heatmaps, and it draws on the UI thread.
Each chart here is a `Painter`, which a `ChartPanel` calls in a worker thread.
"""
