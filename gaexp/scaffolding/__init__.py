"""The code behind `gaexp new`: specs and plugin packages. No file is ever overwritten."""
