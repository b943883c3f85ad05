"""Value types, shape rules and errors. Nothing here touches a GPU."""
