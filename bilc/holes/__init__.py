"""Small holes in a mask and bright compact sources: finding them, and filling them in."""
