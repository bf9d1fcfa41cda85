"""`undup flag`: every pair of a corpus on which the two-gate guard fires."""
