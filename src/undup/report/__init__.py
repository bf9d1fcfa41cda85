"""The decision browser, and the page shell and charts that it shares with the audit."""
