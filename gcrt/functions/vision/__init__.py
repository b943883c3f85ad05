"""ACL's computer-vision functions, and the objects that they take."""
