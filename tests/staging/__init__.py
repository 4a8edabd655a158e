"""Lock scenes, staged on real servers."""
