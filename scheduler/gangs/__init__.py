"""What a gang is, and where it goes. Private."""
