"""The grammar of the .gax language, for the parser and for editors."""
