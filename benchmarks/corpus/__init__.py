"""The bench corpus: about 1 GB of real text in 26 sources, from Debian 12 and PyPI packages."""
