"""ACL's graph front end: layers that are appended to streams."""
