"""What each tool loses and leaves, on data whose truth comes from how it was made."""
