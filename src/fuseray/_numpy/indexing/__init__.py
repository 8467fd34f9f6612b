"""Arrays of indices, and reading or writing through them."""
