"""Packs stockade's executables into archives, wheels and npm packages, and checks what was packed."""
