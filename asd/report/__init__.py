"""Pictures and pages that show how a detector scored, and why."""
