"""What `nest`, `data_nest`, `tree` and `module_leaves` are made of."""
