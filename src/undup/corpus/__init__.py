"""Discovery of input files, parsing of their records, and writing of the kept records."""
