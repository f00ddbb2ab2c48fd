"""Everything that bilc draws."""
