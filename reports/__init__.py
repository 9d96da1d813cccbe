"""The results record, comparisons and trends, and every rendering of them."""
