"""From masks to a researcher's tables: volumes, lesions, and the change between visits."""
