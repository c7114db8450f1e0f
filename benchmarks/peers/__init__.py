"""The libraries that gaexp is measured against, each in its fastest idiom.

These modules run in the peers' interpreter, so they import no gaexp and use no syntax newer than
Python 3.14. Each `prepare_*` function imports its library and returns a `Runner`.
"""
