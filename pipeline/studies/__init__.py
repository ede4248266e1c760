"""Studies: several training runs that differ in a setting or a fold, and their comparison."""
