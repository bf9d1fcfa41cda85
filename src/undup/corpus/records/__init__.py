"""Selection of a record's fields, and their conversion to text segments."""
