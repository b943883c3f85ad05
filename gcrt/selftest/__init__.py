"""`gcrt selftest`: checks of the installed package on this GPU, which need no files and no other runtime."""
