"""For developers: records real schedulers whose truth is known, and scores `diagnose` on them."""
