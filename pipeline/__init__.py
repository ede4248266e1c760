"""Everything but the transforms, in a subpackage for each stage."""
