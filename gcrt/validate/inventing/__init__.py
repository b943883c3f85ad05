"""Inventing what the user has not said of a launch, and judging the faults that such trials show."""
