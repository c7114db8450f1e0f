"""The .gax language: lexer, parser, name resolution, sweep expansion and value resolution."""
