"""One file per library, named for its package, with all that is known about it. hooks/integration.py has the form.

A file may be loaded while its library is half imported, or absent, so it imports the library only inside functions.
"""
