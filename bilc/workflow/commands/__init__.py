"""One module for each `bilc` command. Each returns the text to print."""
