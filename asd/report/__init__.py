"""Pictures and pages that show what a detector heard."""
