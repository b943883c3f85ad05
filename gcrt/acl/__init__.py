"""ACL's descriptions of layers, which its functions and its `Stream` share."""
