"""Generic widgets, which do not depend on specs or results."""
