"""What the user wrote in flags and files, checked and turned into targets and web settings."""
