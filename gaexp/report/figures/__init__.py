"""The built-in figures, which depend on no algorithm.

Each `plot_*` function draws on an empty Matplotlib figure and returns its caption, or None if it
does not apply. Plugins add figures as components of the kind `figure`.
"""
