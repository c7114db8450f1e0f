"""Reports: one document rendered as HTML, LaTeX or Markdown, and the trials as CSV."""
