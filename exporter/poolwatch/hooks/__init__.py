"""How an integration is declared, found and attached to its library. Nothing here knows any one library."""
