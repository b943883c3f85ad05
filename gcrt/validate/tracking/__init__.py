"""What a checked run keeps track of: values and their origins, the invocations, the order of accesses, and races."""
