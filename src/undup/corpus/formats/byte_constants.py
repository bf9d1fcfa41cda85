"""Byte values of the punctuation of JSON and CSV."""

SPACE, TAB, NEWLINE, CARRIAGE_RETURN = b" \t\n\r"
QUOTE, BACKSLASH, SLASH, COMMA, COLON = b'"\\/,:'
MINUS, PLUS, PERIOD, ZERO = b"-+.0"
OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
