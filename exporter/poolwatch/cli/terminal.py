"""Text from a server, made safe for a terminal."""


def printable(text: str) -> str:
    """Control characters become visible escapes, so that a name can neither move the cursor nor forge a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
