"""The built-in plugins, one module each. Their names and args are public; their code is private."""
